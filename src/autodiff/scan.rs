//! The rules for `scan`. Each turns a loop into one or two loops; nothing is unrolled.

use super::activity::active_operands;
use super::batch::{Batched, batch_stacked, batch_steps};
use super::collective::agreed;
use super::jvp::{Duals, jvp_given};
use super::slopes::SmallCarry;
use super::tables::Tables;
use super::tangent::{moving, pack, unpack};
use super::{Mode, Tangent, checkpoint, divergence};
use crate::ir::{Builder, Loop, Primitive, Program, Scan, Sweep, Type, Value, Var};

/// A loop with more lanes than this is parallel enough as it is.
const MANY_LANES: usize = 1024;

/// Finds what a loop's carries must be for its body to hand back the same.
///
/// A carry that starts as zero, or unbatched, may stop being so after any number of steps.
/// `attempt` builds the loop for a guess about the operands and reports on its results; the
/// loops built for wrong guesses are dead code. Returns the last loop and its results' states.
pub(super) fn fixed_point<T>(
    carries: usize,
    mut guess: Vec<bool>,
    mut attempt: impl FnMut(&[bool], &mut Vec<bool>) -> T,
) -> (T, Vec<bool>) {
    loop {
        let mut results = Vec::new();
        let built = attempt(&guess, &mut results);
        if (0..carries).all(|i| results[i] <= guess[i]) {
            results[..carries].copy_from_slice(&guess[..carries]);
            return (built, results);
        }
        (0..carries).for_each(|i| guess[i] |= results[i]);
    }
}

/// The flagged operands, and the carries that may come to depend on them. It builds nothing.
pub(super) fn reached(scan: &Scan, mut flags: Vec<bool>) -> Vec<bool> {
    let attempt = |guess: &[bool], results: &mut Vec<bool>| {
        let depends = scan.body.dependents(guess);
        *results =
            scan.body.outputs[..scan.carries].iter().map(|var| depends[var.index()]).collect();
    };
    let carries = fixed_point(scan.carries, flags.clone(), attempt).1;
    flags[..scan.carries].copy_from_slice(&carries);
    flags
}

/// The results of a loop, and their tangents.
///
/// In forward mode they come from one loop over (value, tangent) pairs. To linearize, the loop
/// stores the carry before each step, or only checkpoints if those would take too much memory.
/// The tangents of a small carry are then maps and a recurrence. Otherwise a second loop recomputes
/// each step while it carries the tangents alone. Captured values are never stored. A parallel loop takes
/// the recurrence in forward mode too, since pairs would double the carry that it has to guess.
///
/// A conditional loop cannot store its carries, so it leaves the pairs to be transposed as a whole.
pub(super) fn jvp<'b>(
    builder: &'b Builder,
    scan: &Scan,
    x: &[Value<'b>],
    dx: &[Tangent<'b>],
    mode: Mode,
) -> Duals<'b> {
    // Each rank would judge by its own shapes, and then some would exchange all steps at once.
    let small_carry = || {
        SmallCarry::of(scan, dx)
            .filter(|_| !scan.body.communicates())
            .filter(|carry| carry.lanes() <= MANY_LANES && carry.maps_cheaply())
    };
    if mode == Mode::Forward && !(scan.sweep.parallel && small_carry().is_some()) {
        return carry_tangents(builder, scan, x, dx, None, mode);
    }
    if scan.sweep.conditional {
        let values = builder.push(Primitive::Scan(scan.clone()), x);
        return (values, carry_tangents(builder, scan, x, dx, None, mode).1);
    }
    if divergence::shares_much(scan, x, &moving(dx)) {
        return super::jvp(builder, &divergence::in_lockstep(builder, scan, x), x, dx, mode);
    }
    let Tables { reads, bytes_stored } = Tables::of(scan);
    if let Some(nested) = checkpoint::nested(builder, scan, &Value::types(x), bytes_stored) {
        return super::jvp(builder, &nested, x, dx, mode);
    }
    let Program { types, inputs, steps, outputs, .. } = &*scan.body;
    let storing = Program::extract(
        types,
        inputs,
        steps,
        &[outputs, &inputs[..scan.carries], &reads].concat(),
    );
    let mut values = builder
        .scan(scan.sweep, scan.operands(x), |builder, step| storing.inline(builder, &step.all()));
    let before = values.split_off(outputs.len());
    match small_carry().filter(|_| reads.is_empty()) {
        Some(carry) => (values, carry.tangents(builder, &before, x, dx).0),
        None => (values, carry_tangents(builder, scan, x, dx, Some((&before, &reads)), mode).1),
    }
}

/// A loop that carries the tangents. It also computes the values, unless it is given what was
/// `stored` on each step: the carries before it, and then the values of some variables.
fn carry_tangents<'b>(
    builder: &'b Builder,
    scan: &Scan,
    x: &[Value<'b>],
    dx: &[Tangent<'b>],
    stored: Option<(&[Value<'b>], &[Var])>,
    mode: Mode,
) -> Duals<'b> {
    let (n, results) = (scan.carries, scan.body.outputs.len());
    let (carries, streams, captured) = scan.split(x);
    // The carries' values reach the body either as carries, or as the first streams.
    let (carries, streams) = match stored {
        None => (carries, streams.to_vec()),
        Some((stacks, _)) => (&[][..], [&stacks[..n], streams, &stacks[n..]].concat()),
    };
    let reads = stored.map_or(&[][..], |(_, reads)| reads);
    let own = [carries.len(), streams.len(), captured.len()];
    let types = Value::types(x);
    let result_types = scan.body.types_of(&scan.body.outputs);

    // Reversed conditional loops nest deeply, and a wrong guess doubles the work at each depth. So
    // they start from one that is seldom too low.
    let mut guess = moving(dx);
    if scan.sweep.conditional {
        guess = active_operands(scan, guess);
    }
    let (outputs, moving_results) = fixed_point(n, guess, |guess, moving_results| {
        let join = |values: &[Value<'b>], from: usize, to: usize| {
            [values, &pack(builder, &guess[from..to], &dx[from..to], &types[from..to])].concat()
        };
        let operands = Loop {
            carries: &join(carries, 0, n),
            streams: &join(&streams, n, n + scan.streams),
            captured: &join(captured, n + scan.streams, x.len()),
        };
        builder.scan(scan.sweep, operands, |builder, Loop { carries, streams, captured }| {
            let (rows, read) = streams[..own[1]].split_at(own[1] - reads.len());
            let given: Vec<_> = reads.iter().copied().zip(read.iter().copied()).collect();
            let x = [&carries[..own[0]], rows, &captured[..own[2]]].concat();
            let dx = [&carries[own[0]..], &streams[own[1]..], &captured[own[2]..]].concat();
            let (y, dy) = jvp_given(builder, &scan.body, (&x, &unpack(guess, &dx)), mode, &given);
            *moving_results = moving(&dy);
            let dcarries = pack(builder, &guess[..n], &dy, &result_types);
            let drows = pack(builder, &moving_results[n..], &dy[n..], &result_types[n..]);
            match stored {
                None => [&y[..n], &dcarries, &drows, &y[n..]].concat(),
                Some(_) => [dcarries, drows].concat(),
            }
        })
    });
    let tangents = unpack(&moving_results, &outputs[own[0]..]);
    let values = match stored {
        None => [&outputs[..n], &outputs[outputs.len() - (results - n)..]].concat(),
        Some(_) => Vec::new(),
    };
    (values, tangents)
}

/// The transpose of a linear loop is a loop from the other end.
///
/// It carries the carries' cotangents and a running sum for each linear captured value, reads the
/// cotangents of the stacked results, and stacks those of the linear streams.
pub(super) fn transpose<'b>(
    builder: &'b Builder,
    scan: &Scan,
    known: &[Option<Value<'b>>],
    g: &[Tangent<'b>],
) -> Vec<Tangent<'b>> {
    let (n, body) = (scan.carries, &scan.body);
    let (_, streams, captured) = scan.split(known);
    // A mapped loop has no carries, so each step gets a copy of what is captured, and the copies are summed.
    if scan.sweep.mapped && captured.iter().any(Option::is_none) {
        return transpose_with_copies(builder, scan, known, g);
    }
    let input_types = body.types_of(&body.inputs);
    let (carry_types, row_types, captured_types) = scan.split(&input_types);
    // A known captured value keeps a slot among the sums, where it stays a symbolic zero.
    let types = [carry_types, captured_types].concat();
    let start = [&g[..n], &vec![Tangent::ZERO; captured.len()]].concat();
    let stacked = |ty: Type| ty.stacked(scan.sweep.length);
    let stacked_types: Vec<_> =
        body.types_of(&body.outputs[n..]).into_iter().map(stacked).collect();
    let moving_rows = moving(&g[n..]);
    let given = |values: &[Option<Value<'b>>]| values.iter().flatten().copied().collect::<Vec<_>>();
    let given_streams = given(streams).len();
    let sweep = Sweep { reverse: !(scan.sweep.reverse || scan.sweep.mapped), ..scan.sweep };

    let (outputs, moving_results) =
        fixed_point(types.len(), moving(&start), |guess, moving_results| {
            let operands = Loop {
                carries: &pack(builder, guess, &start, &types),
                streams: &[given(streams), pack(builder, &moving_rows, &g[n..], &stacked_types)]
                    .concat(),
                captured: &given(captured),
            };
            builder.scan(sweep, operands, |builder, arguments| {
                let (rows, g_rows) = arguments.streams.split_at(given_streams);
                let mut values = rows.iter().chain(arguments.captured).copied();
                let rest = known[n..].iter().map(|operand| operand.and_then(|_| values.next()));
                let inputs: Vec<_> = std::iter::repeat_n(None, n).chain(rest).collect();
                let carried = unpack(guess, arguments.carries);
                let g = [&carried[..n], &unpack(&moving_rows, g_rows)].concat();

                let rows = if sweep.mapped { sweep.length } else { 1 };
                let (_, shares) =
                    super::sharing_memory(rows, || super::transpose(builder, body, &inputs, &g));
                let (carries, rows, captured) = scan.split(&shares);
                let sums = carried[n..].iter().zip(captured).map(|(&sum, &share)| sum + share);
                let next: Vec<_> = carries.iter().copied().chain(sums).collect();
                *moving_results = [moving(&next), moving(rows)].concat();
                let rows = pack(builder, &moving(rows), rows, row_types);
                [pack(builder, guess, &next, &types), rows].concat()
            })
        });
    let shares = unpack(&moving_results, &outputs);
    [&shares[..n], &shares[types.len()..], &shares[n..types.len()]].concat()
}

/// The transpose of a mapped loop, whose linear captured values are taken for streams.
fn transpose_with_copies<'b>(
    builder: &'b Builder,
    scan: &Scan,
    known: &[Option<Value<'b>>],
    g: &[Tangent<'b>],
) -> Vec<Tangent<'b>> {
    let body = &*scan.body;
    let is_stream = |i: &usize| *i < scan.streams || known[*i].is_none();
    let (streams, captured): (Vec<_>, Vec<_>) = (0..known.len()).partition(is_stream);
    let order = [&streams[..], &captured].concat();
    let inputs: Vec<_> = order.iter().map(|&i| body.inputs[i]).collect();
    let body = Program::extract(&body.types, &inputs, &body.steps, &body.outputs).into();
    let copied = Scan { body, streams: streams.len(), ..scan.clone() };
    let operands: Vec<_> = order.iter().map(|&i| known[i]).collect();
    let mut shares = vec![Tangent::ZERO; known.len()];
    for (&i, share) in order.iter().zip(transpose(builder, &copied, &operands, g)) {
        shares[i] = if i < scan.streams { share } else { share.map(|rows| rows.sum(&[0])) };
    }
    shares
}

/// A batch of loops is a loop over batches, so streams swap their two leading axes.
pub(super) fn batch<'b>(
    builder: &'b Builder,
    scan: &Scan,
    operands: &[Batched<'b>],
    size: usize,
) -> Vec<Batched<'b>> {
    fn carried<'b>(carries: &[Batched<'b>], mapped: &[bool], size: usize) -> Vec<Value<'b>> {
        let value =
            |(x, &mapped): (&Batched<'b>, _)| if mapped { x.stacked(size) } else { x.value };
        carries.iter().zip(mapped).map(value).collect()
    }
    let swapped = |x: &Batched<'b>| if x.mapped { x.value.swap_axes(0, 1) } else { x.value };
    let n = scan.carries;
    let (carries, streams, captured) = scan.split(operands);
    let streams: Vec<_> = streams.iter().map(swapped).collect();
    let captured = Batched::values(captured);

    let mut guess = Batched::flags(operands);
    if scan.sweep.conditional {
        guess = reached(scan, guess);
    }
    let (outputs, mapped) = fixed_point(n, guess, |guess, results_mapped| {
        if scan.sweep.conditional && guess[0] {
            *results_mapped = guess.to_vec();
            return Vec::new();
        }
        let carries = &carried(carries, guess, size);
        let operands = Loop { carries, streams: &streams, captured: &captured };
        builder.scan(scan.sweep, operands, |builder, arguments| {
            let inputs = Batched::zip(&arguments.all(), guess);
            let outputs = batch_steps(builder, &scan.body, &inputs, size);
            *results_mapped = Batched::flags(&outputs);
            if (0..n).any(|i| outputs[i].mapped && !guess[i]) {
                return arguments.carries.to_vec();
            }
            let rows = outputs[n..].iter().map(|y| y.value);
            carried(&outputs[..n], guess, size).into_iter().chain(rows).collect()
        })
    });
    let mut results = match scan.sweep.conditional && mapped[0] {
        true => Batched::all(&until_all_end(builder, scan, operands, size)),
        false => Batched::zip(&outputs, &mapped),
    };
    results[n..].iter_mut().for_each(|y| y.value = swapped(y));
    results
}

/// Conditional loops that end at different steps run as one, in which those that have ended keep
/// their carries.
fn until_all_end<'b>(
    builder: &'b Builder,
    scan: &Scan,
    operands: &[Batched<'b>],
    size: usize,
) -> Vec<Value<'b>> {
    let (n, (carries, _, captured)) = (scan.carries, scan.split(operands));
    let carries: Vec<_> = carries.iter().map(|carry| carry.stacked(size)).collect();
    let operands = Loop {
        carries: &[&[carries[0].any(&[0])], &carries[..]].concat(),
        streams: &[],
        captured: &Batched::values(captured),
    };
    let mut results = builder.scan(scan.sweep, operands, |builder, step| {
        let (old, active) = (&step.carries[1..], agreed("while_loop", step.carries[1], &scan.body));
        let mut inputs =
            [Batched::all(old), Batched::zip(step.captured, &Batched::flags(captured))].concat();
        for (input, _) in inputs
            .iter_mut()
            .zip(divergence::deciding(&scan.body, &[]))
            .filter(|(_, decides)| *decides)
        {
            *input = input.borrowed_unless(active);
        }
        let mut next = batch_stacked(builder, &scan.body, &inputs, size);
        for (next, &old) in next[..n].iter_mut().zip(old) {
            *next = active.align_left(old.rank()).select(*next, old);
        }
        [&[next[0].any(&[0])], &next[..]].concat()
    });
    results.split_off(1)
}
