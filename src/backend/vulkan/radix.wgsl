// The stages of a radix sort. Each is run by one workgroup for each `unit`.
//
// `radix.rs` puts before this: the constants; `sortable(at)`, a key as an unsigned integer of the same order; and a
// function to read and one to write each array. A pass moves positions, with 32 bits of their keys, from one pair of
// arrays to the other. The last pass that is needed writes to `result`.

var<workgroup> tallies: array<atomic<u32>, 2 * DIGITS>;
var<workgroup> starts: array<u32, DIGITS>;
var<workgroup> partial_sums: array<u32, WORKGROUP>;

const DIGITS_EACH = DIGITS / WORKGROUP;

struct Entry { position: u32, bits: u32 }

fn row_length() -> u32 { return parameter(0u); }
fn tiles() -> u32 { return (row_length() + TILE - 1u) / TILE; }
// Which digit this pass sorts by, from the least significant.
fn place() -> u32 { return parameter(1u); }

// A bit for each pass whose digit is not the same throughout every row. There are none if the rows are in order.
fn needed_passes() -> u32 {
    var passes = 0u;
    for (var k = 0u; k < PASSES; k++) { passes |= read_flags(k) << k; }
    return passes * read_flags(PASSES);
}

fn is_skipped(passes: u32) -> bool { return ((passes >> place()) & 1u) == 0u; }
fn writes_result(passes: u32) -> bool { return countOneBits(passes >> place()) % 2u == 1u; }
fn digit_of(entry: Entry) -> u32 { return (entry.bits >> (8u * (place() % 4u))) % DIGITS; }

// Entry `i` of the row that starts at `row`, as the passes before have left it.
fn entry_at(passes: u32, row: u32, i: u32) -> Entry {
    let earlier = passes & ((1u << place()) - 1u);
    var entry = Entry(i, 0u);
    if earlier != 0u {
        if writes_result(passes) {
            entry = Entry(read_spare(row + i), read_spare_bits(row + i));
        } else {
            entry = Entry(read_result(row + i), read_result_bits(row + i));
        }
    }
    // The first pass over each 32 bits fetches them.
    let half = place() / 4u;
    if (earlier >> (4u * half)) == 0u {
        entry.bits = u32(sortable(row + min(entry.position, row_length() - 1u)) >> (32u * half));
    }
    return entry;
}

// The sum of the `value`s of the invocations from `first` up to this one.
fn sum_before(first: u32, local: u32, value: u32) -> u32 {
    partial_sums[local] = value;
    workgroupBarrier();
    var sum = 0u;
    for (var k = first; k < local; k++) { sum += partial_sums[k]; }
    return sum;
}

fn clear(unit: u32, local: u32) {
    if local <= PASSES { write_flags(local, 0u); }
}

// Flags the passes that are needed, and writes the result for the case that none is. A unit is a tile.
fn survey(unit: u32, local: u32) {
    let row = unit / tiles() * row_length();
    let tile = unit % tiles() * TILE;
    let first_key = sortable(row);
    var differences = Key(0);
    var falls = false;
    for (var i = tile + local; i < min(tile + TILE, row_length()); i += WORKGROUP) {
        let key = sortable(row + i);
        differences |= key ^ first_key;
        falls = falls || key < sortable(row + max(i, 1u) - 1u);
        write_result(row + i, i);
    }
    for (var k = 0u; k < PASSES; k++) {
        if u32(differences >> (8u * k)) % DIGITS != 0u { write_flags(k, 1u); }
    }
    if falls { write_flags(PASSES, 1u); }
}

// Counts each digit in each tile. `counts` is by row, digit and tile.
fn count(unit: u32, local: u32) {
    let passes = needed_passes();
    if is_skipped(passes) { return; }
    for (var digit = local; digit < DIGITS; digit += WORKGROUP) { atomicStore(&tallies[digit], 0u); }
    workgroupBarrier();
    let row = unit / tiles();
    let tile = unit % tiles();
    for (var i = tile * TILE + local; i < min((tile + 1u) * TILE, row_length()); i += WORKGROUP) {
        atomicAdd(&tallies[digit_of(entry_at(passes, row * row_length(), i))], 1u);
    }
    workgroupBarrier();
    for (var digit = local; digit < DIGITS; digit += WORKGROUP) {
        write_counts((row * DIGITS + digit) * tiles() + tile, atomicLoad(&tallies[digit]));
    }
}

// Replaces each count by the sum of those in the tiles before it, and writes each digit's total. A few neighbouring
// invocations share a digit.
fn accumulate(unit: u32, local: u32) {
    if is_skipped(needed_passes()) { return; }
    let sharers = parameter(2u);
    let digit = unit * (WORKGROUP / sharers) + local / sharers;
    let share = (tiles() + sharers - 1u) / sharers;
    let begin = digit * tiles() + min(local % sharers * share, tiles());
    let end = min(begin + share, (digit + 1u) * tiles());
    var total = 0u;
    for (var at = begin; at < end; at++) { total += read_counts(at); }
    var sum = sum_before(local - local % sharers, local, total);
    for (var at = begin; at < end; at++) {
        let here = read_counts(at);
        write_counts(at, sum);
        sum += here;
    }
    if local % sharers == sharers - 1u { write_totals(digit, sum); }
}

// Moves each entry of a tile to its place. The invocations that hold one digit set their bits in a mask, from which each
// reads its rank among them. That keeps equal digits in order.
fn distribute(unit: u32, local: u32) {
    let passes = needed_passes();
    if is_skipped(passes) { return; }
    let row = unit / tiles();
    let tile = unit % tiles();
    var total = 0u;
    for (var k = 0u; k < DIGITS_EACH; k++) { total += read_totals(row * DIGITS + local * DIGITS_EACH + k); }
    var lesser = sum_before(0u, local, total);
    for (var digit = local * DIGITS_EACH; digit < (local + 1u) * DIGITS_EACH; digit++) {
        starts[digit] = lesser + read_counts((row * DIGITS + digit) * tiles() + tile);
        lesser += read_totals(row * DIGITS + digit);
        atomicStore(&tallies[2u * digit], 0u);
        atomicStore(&tallies[2u * digit + 1u], 0u);
    }
    let own_bit = 1u << (local % 32u);
    let bits_before = select(vec2u(own_bit - 1u, 0u), vec2u(~0u, own_bit - 1u), local >= 32u);
    for (var first = tile * TILE; first < min((tile + 1u) * TILE, row_length()); first += WORKGROUP) {
        let is_within = first + local < row_length();
        let entry = entry_at(passes, row * row_length(), min(first + local, row_length() - 1u));
        let digit = digit_of(entry);
        workgroupBarrier();
        if is_within { atomicOr(&tallies[2u * digit + local / 32u], own_bit); }
        workgroupBarrier();
        let holders = vec2u(atomicLoad(&tallies[2u * digit]), atomicLoad(&tallies[2u * digit + 1u]));
        let rank = dot(countOneBits(holders & bits_before), vec2u(1u));
        let start = starts[digit];
        workgroupBarrier();
        if is_within {
            if rank == 0u {
                starts[digit] = start + dot(countOneBits(holders), vec2u(1u));
                atomicStore(&tallies[2u * digit], 0u);
                atomicStore(&tallies[2u * digit + 1u], 0u);
            }
            let at = row * row_length() + min(start + rank, row_length() - 1u);
            if writes_result(passes) {
                write_result(at, entry.position);
                write_result_bits(at, entry.bits);
            } else {
                write_spare(at, entry.position);
                write_spare_bits(at, entry.bits);
            }
        }
    }
}
