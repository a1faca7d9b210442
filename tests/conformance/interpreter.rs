//! The meaning of each operation of a case, in the public API.

use covector::{Along, Array, Float, Segments, concat, cond, ndarray, stack, while_loop};
use serde_json::Value as Json;

pub trait Width: Float + Into<f64> {
    const TOLERANCE: f64;
    fn nearest(value: f64) -> Self;
}

impl Width for f64 {
    const TOLERANCE: f64 = 1e-9;
    fn nearest(value: f64) -> Self {
        value
    }
}

impl Width for f32 {
    const TOLERANCE: f64 = 5e-4;
    fn nearest(value: f64) -> Self {
        value as f32
    }
}

type Values<E> = Vec<Array<E>>;

pub fn list(json: &Json) -> &[Json] {
    json.as_array().unwrap_or_else(|| panic!("{json} is not a list"))
}

fn integer(json: &Json) -> i64 {
    json.as_i64().unwrap_or_else(|| panic!("{json} is not an integer"))
}

fn size(json: &Json) -> usize {
    integer(json).try_into().unwrap_or_else(|_| panic!("{json} is negative"))
}

fn sizes(json: &Json) -> Vec<usize> {
    list(json).iter().map(size).collect()
}

fn number(json: &Json) -> f64 {
    json.as_f64()
        .or_else(|| json.as_str()?.parse().ok())
        .unwrap_or_else(|| panic!("{json} is not a number"))
}

pub fn tensor<E: Width>(json: &Json) -> Array<E> {
    Array::from_vec(
        sizes(&json["shape"]),
        list(&json["data"]).iter().map(number).map(E::nearest).collect(),
    )
}

/// Runs the steps of `body` on its arguments.
pub fn call<E: Width>(body: &Json, mut values: Values<E>) -> Values<E> {
    let pick = |values: &[Array<E>], numbers: &Json| -> Values<E> {
        sizes(numbers).iter().map(|&i| values[i].clone()).collect()
    };
    for step in list(&body["steps"]) {
        let (op, x) = (step["op"].as_str().unwrap_or_default(), pick(&values, &step["args"]));
        match op {
            "cond" => {
                let branch = |name: &str| call(&step[name], x[1..].to_vec());
                values.extend(cond(&x[0].greater(0.0), || branch("body"), || branch("otherwise")));
            }
            _ if step.get("body").is_some() => values.extend(repeat(op, step, &x)),
            _ => values.push(apply(op, step, &x)),
        }
    }
    pick(&values, &body["results"])
}

fn repeat<E: Width>(op: &str, step: &Json, x: &[Array<E>]) -> Values<E> {
    let width = size(&step["width"]);
    let (own, captured) = x.split_at(width + step.get("streams").map_or(0, size));
    let (first, streams) = (&own[..width].to_vec(), &own[width..].to_vec());
    let f = |a: &Values<E>, b: &Values<E>| call(&step["body"], [a, b, captured].concat());
    let along = if step["reverse"] == true { Along::axis(0).reversed() } else { Along::axis(0) };
    let identity = || list(&step["identity"]).iter().map(tensor).collect::<Values<E>>();
    let segments = || Segments::from_lengths(&list(&step["lengths"]).iter().map(integer).collect());
    match op {
        "fold" => along.fold(f, first, streams),
        "scan" => along.scan(f, first, streams),
        "fold1" => along.fold1(f, first),
        "while" => while_loop(|c| c[0].less(number(&step["below"])), |c| f(c, streams), first),
        "reduce" => along.reduce(f, &identity(), first),
        "associative_scan" => along.associative_scan(f, &identity(), first),
        "segment_reduce" => along.segment_reduce(f, &identity(), first, &segments()),
        "segment_scan" => along.segment_scan(f, &identity(), first, &segments()),
        _ => panic!("unknown operation `{op}`"),
    }
}

fn apply<E: Width>(op: &str, step: &Json, x: &[Array<E>]) -> Array<E> {
    // An axis or a position may count from the end.
    let wrapped = |json: &Json, length: usize| {
        (integer(json) + if integer(json) < 0 { length as i64 } else { 0 }).max(0) as usize
    };
    let axis = || wrapped(&step["axis"], x[0].ndim() + usize::from(op == "stack"));
    let axes =
        || list(&step["axes"]).iter().map(|axis| wrapped(axis, x[0].ndim())).collect::<Vec<_>>();
    let indices = || list(&step["indices"]).iter().map(integer).collect::<Array<i64>>();

    /// Operations whose method has their name, by its argument.
    macro_rules! methods {
        ($($($name:ident)* => $arguments:tt;)*) => {
            match op {
                $($(stringify!($name) => return x[0].$name $arguments,)*)*
                _ => {}
            }
        };
    }
    methods! {
        abs sqrt cbrt exp expm1 log log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh
        atanh floor square recip rsqrt sigmoid softplus erf inverse det cholesky => ();
        pow atan2 hypot logaddexp maximum minimum matmul solve => (&x[1]);
        cumsum cumprod cummax cummin cumlogsumexp softmax sort flip => (axis());
        reshape broadcast => (sizes(&step["shape"]));
        permute => (axes());
    }
    match op {
        "const" => tensor(&step["value"]),
        "neg" => -&x[0],
        "add" => &x[0] + &x[1],
        "sub" => &x[0] - &x[1],
        "mul" => &x[0] * &x[1],
        "div" => &x[0] / &x[1],
        "powi" => match integer(&step["n"]) {
            -2 => x[0].powi::<-2>(),
            0 => x[0].powi::<0>(),
            1 => x[0].powi::<1>(),
            3 => x[0].powi::<3>(),
            n => x[0].pow(n as f64),
        },
        "select" => x[0].greater(0.0).select(&x[1], &x[2]),
        "sum" => x[0].sum_axes(axes()),
        "prod" => x[0].prod_axes(axes()),
        "mean" => x[0].mean_axes(axes()),
        "max" => x[0].max_axes(axes()),
        "min" => x[0].min_axes(axes()),
        "var" => x[0].var_axes(axes()),
        "std" => x[0].std_axes(axes()),
        "norm" => x[0].norm_axes(axes()),
        "logsumexp" => x[0].logsumexp_axes(axes()),
        "slice" => {
            // As in Python, a negative step starts from `start` and stops short of `end`.
            let (length, stride) = (x[0].shape()[axis()], integer(&step["step"]) as isize);
            let bound = |name: &str, absent: usize| match &step[name] {
                Json::Null => absent,
                json if integer(json) < -(length as i64) => 0,
                json => (wrapped(json, length) + usize::from(stride < 0)).min(length),
            };
            let (low, high) = if stride > 0 { ("start", "end") } else { ("end", "start") };
            x[0].slice_axis(
                axis(),
                ndarray::Slice::from(bound(low, 0)..bound(high, length)).step_by(stride),
            )
        }
        "pad" => x[0].pad(
            list(&step["widths"])
                .iter()
                .map(|pair| (size(&pair[0]), size(&pair[1])))
                .collect::<Vec<_>>(),
        ),
        "roll" => x[0].roll(axis(), integer(&step["shift"]) as isize),
        "tile" => x[0].tile(sizes(&step["times"])),
        "concat" => concat(axis(), x),
        "stack" => stack(axis(), x),
        "take" => x[0].take(axis(), &indices()),
        "scatter_add" => x[0].scatter_add(axis(), &indices(), &x[1]),
        _ => panic!("unknown operation `{op}`"),
    }
}
