//! Whole values as safetensors files.

use crate::files::{assert_refused, contents, fixture, folder, survives_mutation};
use covector::io::safetensors::{read, read_like, write};
use covector::tree::Record;
use covector::types::*;
use covector::units::*;
use covector::{Array, Complex, HiType, Key, Lower, Segments, Tree, jacfwd, tree};
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

#[derive(HiType, Record, Debug)]
struct Planet {
    mass: Mass,
    position: Length,
}

#[derive(HiType, Debug)]
enum Drag {
    Linear(Frequency),
    Quadratic { area: Array<f32, Pow<Metre, 2>> },
}

/// One of everything. Its names and types are those of `version_1.safetensors`.
#[derive(Lower, Debug)]
struct State {
    planets: Vec<Planet>,
    drag: Drag,
    by_name: BTreeMap<String, Array<i32>>,
    by_number: BTreeMap<u8, Option<Array<bool>>>,
    range: Unitful,
    voltage: Complex<Voltage>,
    tree: Tree,
    stock: (Celsius, Probability, Positive<Second>, Pose, Quantized),
    key: Key,
    segments: Segments,
    steps: usize,
    #[hi(static)]
    method: (String, f64),
}

/// Every array depends on `x`, and nothing else does.
fn state(x: f64) -> State {
    let (pair, whole) = (Array::from([x, -2.0 * x]), x as i32);
    let planet = |mass: f64| Planet { mass: mass * x * KG, position: &pair * KM };
    let turn = Rotation::from_quaternion(&Array::from([x - 1.0, 0.0, 2.0 - x, 0.0]));
    State {
        planets: vec![planet(1.0), planet(3.0)],
        drag: Drag::Quadratic { area: Array::scalar(x as f32) * M * M },
        by_name: [("a.b".into(), Array::from([whole])), ("µ s".into(), Array::scalar(-whole))]
            .into(),
        by_number: [(1, None), (7, Some(Array::from([x > 1.0])))].into(),
        range: Unitful::new(pair.clone(), "km/h").unwrap(),
        voltage: Complex::new(&pair * VOLT, x * VOLT),
        tree: tree! { [2]; "wind": { "speed": &pair * M / S }, "source": "buoy" },
        stock: (
            Celsius::new(&pair),
            Probability::from_log_odds(pair.clone()),
            Positive::new(&(x * S)),
            Pose::new(turn, Array::from([x, 0.0, 1.0]) * M),
            Quantized::new(&Array::from([x, 7.0 * (x - 0.5)]), 4),
        ),
        key: Key::new(x as u64),
        segments: Segments::from_lengths(&Array::from([whole, 3 - whole])),
        steps: 40,
        method: ("rk4".into(), 0.5),
    }
}

#[test]
fn a_file_of_version_1_still_opens() {
    let path = fixture("safetensors/version_1.safetensors");
    assert_eq!(
        format!("{:#?}", read_like(&path, &state(1.0)).unwrap()),
        format!("{:#?}", state(2.0))
    );
    let tree: Tree = read(&path).unwrap();
    assert_eq!(
        contents(&tree.select(["planets.1", "by_name", "range", "drag", "steps"]).unwrap()),
        "by_name.\"a.b\": [2]; by_name.\"µ s\": [-2]; drag.area: [2.0]f32 m²; \
         drag.enum-variant: \"Quadratic\"; planets.1.mass: [6.0] kg; \
         planets.1.position: [2000.0, -4000.0] m; range: [2.0, -4.0] km/h; steps: \"40\""
    );
}

#[test]
fn any_value_comes_back_and_the_safetensors_crate_reads_it() {
    let path = folder("safetensors/back").join("a.safetensors");
    write(&path, &state(2.0)).unwrap();
    assert_eq!(
        format!("{:#?}", read_like(&path, &state(1.0)).unwrap()),
        format!("{:#?}", state(2.0))
    );

    let bytes = fs::read(&path).unwrap();
    let peer = safetensors::SafeTensors::deserialize(&bytes).unwrap();
    assert_eq!(peer.tensor("planets.1.mass").unwrap().data(), 6_f64.to_le_bytes());
    let notes =
        safetensors::SafeTensors::read_metadata(&bytes).unwrap().1.metadata().clone().unwrap();
    assert_eq!([&notes["covector.version"], &notes["covector.unit.range"]], ["1", "km/h"]);

    let slope = |x: f64| jacfwd(|p: &Planet| &p.mass * &p.position, &state(x).planets[0]);
    write(&path, &slope(2.0)).unwrap();
    assert_eq!(
        format!("{:?}", read_like(&path, &slope(1.0)).unwrap()),
        format!("{:?}", slope(2.0))
    );
    write(&path, &state(2.0).planets[0]).unwrap();
    assert_eq!(read::<Planet>(&path).unwrap().position.to_string(), "[2000, -4000] m");
}

#[test]
fn a_bare_array_comes_back_as_one() {
    let path = folder("safetensors/bare").join("a.safetensors");
    write(&path, &(Array::from([1.5, 2.0]) * S)).unwrap();
    assert_eq!(read::<Time>(&path).unwrap().to_string(), "[1.5, 2] s");
    assert_refused(read::<Length>(&path), "a.safetensors", "must convert to `m`");
}

#[test]
fn a_column_of_text_comes_back_in_order() {
    #[derive(HiType, Record)]
    struct Pair(String, String);
    #[derive(HiType, Record)]
    struct Named {
        pair: Pair,
        names: Vec<String>,
    }
    let path = folder("safetensors/texts").join("a.safetensors");
    let names = Vec::from_iter((0..12).map(|i| format!("site {i}")));
    let table = tree! { [12]; "name": names, "x": <Array>::arange(12), "other": { "1": "b" } };
    write(&path, &table).unwrap();
    assert_eq!(contents(&read(&path).unwrap()), contents(&table));
    let named = Named { pair: Pair("a".into(), "b".into()), names };
    write(&path, &named).unwrap();
    assert_eq!(contents(&read::<Named>(&path).unwrap().to_tree()), contents(&named.to_tree()));
}

#[test]
fn a_unit_is_converted_and_means_the_same_in_any_program() {
    let path = folder("safetensors/units").join("a.safetensors");
    RuntimeUnit::define("league", "4 km").unwrap();
    let false_hour = Named::<Metre>::new("h", 4000.0);
    for unit in ["4 km".into_unit(), "league".into_unit(), false_hour.into_unit()] {
        write(&path, &Unitful::new(Array::scalar(1.5), unit.unwrap()).unwrap()).unwrap();
        assert!(!String::from_utf8_lossy(&fs::read(&path).unwrap()).contains("league"));
        assert_eq!(
            read_like(&path, &Array::<f32, Metre>::zeros([])).unwrap().to_string(),
            "6000 m"
        );
    }
}

#[test]
fn a_file_of_the_safetensors_package_opens() {
    let path = fixture("safetensors/peer.safetensors");
    let mut tree: Tree = read(&path).unwrap();
    assert_eq!(contents(&read_like(&path, &tree).unwrap()), contents(&tree));
    let weight: Array<f32> = tree.remove("layer.weight").unwrap().get("layer.weight").unwrap();
    assert_eq!(weight.shape(), [2, 3, 4]);
    assert_eq!(weight.to_vec(), Vec::from_iter((-5..19_i8).map(f32::from)));
    assert_eq!(
        contents(&tree),
        "brain: [1.5, -1.2676506e30]f32; bytes: [0, 255]; \
         half: [0.0, -1.5, 65504.0, 5.9604645e-8, 6.1035156e-5, inf, NaN]f32; \
         layer.bias: [0.1, -2.0]; mask: [true, false]; steps: [9007199254740993]"
    );
}

#[test]
fn the_wrong_unit_shape_key_or_variant_is_refused() {
    let path = folder("safetensors/wrong").join("a.safetensors");
    let (kg, pair) = (1.0 * KG, Array::from([1.0, 2.0]));
    let like = Planet { mass: kg.clone(), position: &pair * M };
    for (stored, cause) in [
        (
            tree! { "mass": kg, "position": &pair * S },
            "`position`: it is in `s`, but must convert to `m`",
        ),
        (tree! { "mass": kg, "position": pair }, "`position`: it has no unit"),
        (tree! { "mass": kg, "place": &pair * M }, "it lacks `position`"),
        (tree! { "mass": kg, "position": &pair * M, "spin": 1.0 }, " for `spin`"),
        (tree! { "mass": kg, "position": &pair * M, "name": "Mars" }, " for `name`"),
    ] {
        write(&path, &stored).unwrap();
        assert_refused(read_like(&path, &like), "a.safetensors", cause);
        assert_refused(read::<Planet>(&path), "a.safetensors", cause);
    }
    write(&path, &(1e300 * M)).unwrap();
    assert_refused(
        read_like(&path, &like.position),
        "a.safetensors",
        "the shape [], but [2] is needed",
    );
    assert_refused(
        read_like(&path, &Array::<f32, Metre>::zeros([])),
        "a.safetensors",
        "range of f32",
    );

    let (name, path) = ("version_1.safetensors", fixture("safetensors/version_1.safetensors"));
    let other = State { drag: Drag::Linear(1.0 / S), ..state(1.0) };
    assert_refused(read_like(&path, &other), name, "is \"Quadratic\", but \"Linear\"");
    assert_refused(read_like(&path, &State { steps: 0, ..state(1.0) }), name, "`steps` is \"40\"");
}

fn write_raw(path: &Path, header: &str, bytes: usize) {
    fs::write(path, [&header.len().to_le_bytes(), header.as_bytes(), &vec![0; bytes]].concat())
        .unwrap();
}

#[test]
fn a_header_that_is_wrong_or_too_large_is_refused() {
    let path = folder("safetensors/headers").join("a");
    let clean = r#"{"__metadata__":{"covector.version":"1","covector.unit.x":"m"},
                    "x":{"dtype":"F64","shape":[1],"data_offsets":[0,8]}}"#;
    for (good, bad, bytes, cause) in [
        (":\"1\"", ":\"2\"", 8, "version \"2\", and this covector reads only 1"),
        ("covector.version", "version", 8, "lacks `covector.version`"),
        ("unit.x", "unit.y", 8, "`x`: the metadata lacks its unit"),
        ("\"m\"", "\"cubit\"", 8, "`cubit` is unknown"),
        ("F64", "I64", 8, "only floats"),
        ("F64\",\"shape\":[1]", "F8_E5M2\",\"shape\":[8]", 8, "type F8_E5M2 cannot be read"),
        ("[1]", "[2]", 8, "damaged"),
        ("", "", 7, "7 bytes of tensors, but its header describes 8"),
        (
            "[1],\"data_offsets\":[0,8]",
            "[0,4294967296,4294967296],\"data_offsets\":[0,0]",
            0,
            "too many",
        ),
    ] {
        write_raw(&path, &clean.replacen(good, bad, 1), bytes);
        assert_refused(read::<Tree>(&path), "a", cause);
    }
    fs::write(&path, ((16 << 20) + 1_u64).to_le_bytes()).unwrap();
    assert_refused(read::<Tree>(&path), "a", "over the limit of 16 MiB");
    assert_refused(write(&path, &"x".repeat(16 << 20)), "a", "limit of 16 MiB");
}

#[test]
fn a_mutated_file_gives_a_value_or_an_error() {
    let (path, like) = (folder("safetensors/mutations").join("a"), state(1.0));
    let names = ["version_1.safetensors", "peer.safetensors"];
    let [ours, theirs] = names.map(|name| fs::read(fixture("safetensors").join(name)).unwrap());
    let words =
        ["0", "9", "\"", ".", "\\", "{", "]", ",", "I", "F16", "m", "^", "18446744073709551615"];
    survives_mutation(&[&ours, &theirs], &words, 2000, |bytes| {
        fs::write(&path, bytes).unwrap();
        let (typed, tree) = (read_like(&path, &like), read::<Tree>(&path));
        typed.map(drop).or(tree.map(drop))
    });
}

#[test]
fn a_complex_tensor_is_its_two_parts() {
    let path = folder("safetensors/complex").join("a.safetensors");
    let header = br#"{"z":{"dtype":"C64","shape":[2],"data_offsets":[0,16]}}"#;
    let numbers = [1.0_f32, 2.0, 3.0, -4.0].map(f32::to_le_bytes);
    let length = (header.len() as u64).to_le_bytes();
    fs::write(&path, [&length[..], header, numbers.as_flattened()].concat()).unwrap();
    let tree: Tree = read(&path).unwrap();
    assert_eq!(contents(&tree), "z.im: [2.0, -4.0]f32; z.re: [1.0, 3.0]f32");

    #[derive(covector::HiType)]
    struct Weights {
        z: covector::Complex,
    }
    let like = Weights { z: <Array>::zeros([2]).into() };
    assert_eq!(read_like(&path, &like).unwrap().z.im().to_vec(), [2.0, -4.0]);
}
