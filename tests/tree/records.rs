//! Derived structs as trees.

use crate::{check, fails, grid, on_each_device, refuses, text};
use covector::tree::{Batched, Record};
use covector::types::Unitful;
use covector::units::*;
use covector::{Array, Float, HiType, Tree, grad, s, tree};

#[derive(HiType, Record)]
#[tree(batched)]
struct Cell {
    pressure: Pressure,
    wind: Wind<f64>,
    source: String,
}

#[derive(HiType, Record)]
#[tree(batched)]
struct Wind<E: Float> {
    #[tree(features = 1)]
    velocity: Array<E, Quotient<Metre, Second>>,
}

#[derive(Record)]
struct Model {
    layers: Vec<Layer>,
    r#type: &'static str,
    bias: Option<Unitful>,
    steps: usize,
    #[hi(static)]
    rate: f64,
}

#[derive(Record)]
struct Layer(Array<f32>, Array<bool>);

#[test]
fn a_struct_converts_to_a_tree_and_back() {
    let layers = (0..11).map(|i| Layer(Array::full([i], 1.5), Array::scalar(true))).collect();
    let mut t = Model { layers, r#type: "dense", bias: None, steps: 3, rate: 0.1 }.to_tree();
    assert_eq!((t.len(), t.batch_shape(), t["layers.10.0"].shape()), (25, &[][..], &[10][..]));
    t.insert("bias", "2 km".parse::<Unitful>().unwrap()).unwrap();
    let back = Model::from_tree(&t).unwrap();
    assert_eq!(
        (back.r#type, back.steps, back.rate, back.bias.unwrap().to_string()),
        ("dense", 3, 0.1, "2 km".into())
    );
    assert_eq!(
        Vec::from_iter(back.layers.iter().map(|layer| layer.0.len())),
        Vec::from_iter(0..11)
    );

    refuses(Model::from_tree(&t.exclude(["layers.3.1"]).unwrap()), &["nothing at `layers.3.1`"]);
    refuses(Model::from_tree(&t.exclude(["layers.9"]).unwrap()), &["no field for `layers.10.0`"]);
    t.insert("steps", "three").unwrap();
    refuses(Model::from_tree(&t), &["needs usize, but `steps` is \"three\""]);
    refuses(Wind::<f32>::from_tree(&tree! { "velocity": 1.0 * M }), &["`velocity`", "`m`"]);
    refuses(
        Wind::<f32>::from_tree(&tree! { "velocity": 1.0 * M / S, "gust": 1.0 }),
        &["no field for `gust`"],
    );
}

#[test]
fn a_batched_struct_has_a_trees_arithmetic_and_batch_operations() {
    on_each_device(|| {
        let (grid, weights) = (grid(), Array::from([1.0, 2.0, 3.0, 4.0]));
        let mut cells = Cell::from_tree(&grid).unwrap();
        let same = |cells: Cell, tree| assert_eq!(text(&cells.to_tree()), text(&tree));
        assert_eq!(cells.batch_shape(), [3, 4]);
        same(&weights * &cells - cells.index(1), &weights * &grid - grid.index(1));
        same(
            -(2.0 * &cells).slice(s![1.., ..;2]).pad([(1, 0), (0, 0)]),
            -(2.0 * &grid).slice(s![1.., ..;2]).pad([(1, 0), (0, 0)]),
        );
        same(Cell::concat(1, &cells.split(1, [1, 3])), grid.clone());
        same(Cell::stack(0, [&cells, &cells]).via_tree(|t| t.mean_axes([0])), grid.clone());
        fails(|| &cells * &cells, &["`pressure`", "`Pa²`"]);
        cells += &grid;
        same(cells, &grid * 2);

        let loss = |cells: &Cell| (cells * &weights).index(0).pressure.sum();
        check(
            &grad(loss, Cell::from_tree(&grid).unwrap()).pressure.sum_axis(0).into(),
            &weights.to_vec(),
            "",
        );
    });
    let odd = Cell {
        pressure: Array::zeros([3]),
        wind: Wind { velocity: Array::zeros([4, 2]) },
        source: String::new(),
    };
    fails(|| odd.to_tree(), &["`pressure` has the shape [3] and `wind.velocity` has [4, 2]"]);
}

#[test]
fn lists_of_numbers_and_of_texts_come_back() {
    #[derive(Record, Debug, PartialEq)]
    struct Lists {
        weights: Vec<f64>,
        counts: Vec<i64>,
        none: Vec<f32>,
        rows: Vec<Vec<bool>>,
        names: Vec<String>,
    }
    let lists = Lists {
        weights: vec![0.5, -2.0],
        counts: vec![i64::MAX],
        none: vec![],
        rows: vec![vec![true], vec![], vec![false, true]],
        names: vec!["a".into(), "b".into()],
    };
    let mut t = lists.to_tree();
    assert_eq!((t["weights"].shape(), Lists::from_tree(&t).unwrap()), (&[2][..], lists));
    refuses(Lists::from_tree(&t.exclude(["weights"]).unwrap()), &["nothing at `weights`"]);
    t.insert("weights", <Array>::zeros([2, 2])).unwrap();
    refuses(Lists::from_tree(&t), &["one axis", "`weights` has the shape [2, 2]"]);
    t.insert("weights", <Array>::zeros([2]) * M).unwrap();
    refuses(Lists::from_tree(&t), &["`weights`", "`m`"]);
}

#[test]
fn a_round_trip_loses_nothing_or_is_refused() {
    #[derive(Record)]
    struct Holder {
        data: Tree,
        parts: Vec<Option<Array>>,
    }
    let parts = vec![None, Some(Array::scalar(1.0)), None];
    let back = Holder::from_tree(&Holder { data: Tree::default(), parts }.to_tree()).unwrap();
    assert_eq!((back.data.len(), format!("{:?}", back.parts)), (0, "[None, Some(1), None]".into()));
    fails(
        || Holder { data: grid(), parts: Vec::new() }.to_tree(),
        &["lose the batch shape of `data`"],
    );
}
