//! The verifier of programs: every variable is defined once before it is read, and every step has
//! operands and results of the types that its primitive calls for.

use super::{
    Associative, Binary, DType, Indexing, Primitive, Program, Scan, Step, Type, Unary, Var,
};
use std::sync::LazyLock;

/// The first flaw that was found, in words.
pub(crate) type Verdict = Result<(), String>;

/// Leaves with a flaw, unless the condition holds.
macro_rules! require {
    ($condition:expr, $($flaw:tt)+) => {
        if !$condition {
            return Err(format!($($flaw)+));
        }
    };
}
pub(crate) use require;

/// Whether to verify: with debug assertions, unless `COVECTOR_VERIFY` is 0, or anywhere if it is 1.
pub(crate) fn is_on() -> bool {
    static IS_ON: LazyLock<bool> =
        LazyLock::new(|| match std::env::var("COVECTOR_VERIFY").as_deref().map(str::trim) {
            Ok("0") => false,
            Ok("1") => true,
            _ => cfg!(debug_assertions),
        });
    *IS_ON
}

/// Checks a program, and those inside it.
pub(crate) fn program(program: &Program) -> Verdict {
    let mut is_defined = vec![false; program.types.len()];
    let define = |is_defined: &mut [bool], vars: &[Var]| {
        for var in vars {
            require!(var.index() < is_defined.len(), "variable {} has no type", var.0);
            require!(!is_defined[var.index()], "variable {} is defined twice", var.0);
            is_defined[var.index()] = true;
        }
        Ok(())
    };
    let read = |is_defined: &[bool], vars: &[Var]| match vars
        .iter()
        .find(|var| is_defined.get(var.index()) != Some(&true))
    {
        Some(var) => Err(format!("variable {} is read before it is defined", var.0)),
        None => Ok(()),
    };
    define(&mut is_defined, &program.inputs)?;
    for (position, step) in program.steps.iter().enumerate() {
        read(&is_defined, &step.inputs)
            .and_then(|()| define(&mut is_defined, &step.outputs))
            .and_then(|()| check_step(program, step))
            .map_err(|flaw| format!("step {position} (`{}`): {flaw}", step.primitive))?;
    }
    read(&is_defined, &program.outputs)
}

fn check_step(around: &Program, step: &Step) -> Verdict {
    step.primitive.programs().iter().try_for_each(|inner| program(inner))?;
    let operands: Vec<_> = step.inputs.iter().map(|&var| &around[var]).collect();
    require!(accepts(&step.primitive, &operands), "it cannot take ({})", listed(&operands));
    let (expected, results) =
        (step.primitive.result_types(&operands), around.types_of(&step.outputs));
    require!(*expected == *results, "it gives ({}), not ({})", listed(&expected), listed(&results));
    Ok(())
}

fn listed(types: &[impl ToString]) -> String {
    Vec::from_iter(types.iter().map(ToString::to_string)).join(", ")
}

/// Whether a primitive can take operands of these types.
fn accepts(primitive: &Primitive, operands: &[&Type]) -> bool {
    use Primitive as P;
    let is_number = |ty: &Type| ty.dtype != DType::Bool;
    let is_mask_of = |mask: &Type, x: &Type| mask.dtype == DType::Bool && mask.shape == x.shape;
    let takes = |program: &Program, operands: &[&Type]| {
        program.inputs.iter().map(|&var| &program[var]).eq(operands.iter().copied())
    };
    match (primitive, operands) {
        (P::Constant(_) | P::Iota(_), []) | (P::StopGradient { .. }, [_]) | (P::Host(_), _) => true,
        (P::Mark(_), [x, ..]) => x.dtype.is_float(),
        (P::Unary(Unary::Not), [x]) => !x.dtype.is_float(),
        (P::Unary(Unary::Neg | Unary::Abs | Unary::Sign), [x]) => is_number(x),
        (P::Unary(_), [x]) => x.dtype.is_float(),
        (P::Binary(op), [a, b]) => a == b && is_defined_on(*op, a.dtype),
        (P::Compare(_), [a, b]) => a == b,
        (P::Select, [condition, a, b]) => a == b && is_mask_of(condition, a),
        (P::Check(_), [failed, detail, x]) => {
            is_mask_of(failed, x) && **detail == Type::new(DType::I32, &x.shape)
        }
        (P::Cast(dtype), [x]) => is_number(x) && *dtype != DType::Bool,
        (P::Reshape(shape), [x]) => x.len() == shape.iter().product::<usize>(),
        (P::Broadcast(shape), [x]) => {
            x.shape.len() == shape.len()
                && x.shape.iter().zip(shape).all(|(&from, &to)| from == to || from == 1)
        }
        (P::Permute(axes), [x]) => {
            axes.len() == x.shape.len() && (0..axes.len()).all(|axis| axes.contains(&axis))
        }
        (P::Slice(slice), [x]) => x.shape.get(slice.axis).is_some_and(|&length| {
            let last = slice.start as i128 + slice.step as i128 * (slice.len as i128 - 1);
            slice.len == 0 || slice.start < length && (0..length as i128).contains(&last)
        }),
        (&P::Concat { axis }, [first, ..]) => operands.iter().all(|part| {
            let rank = part.shape.len();
            (part.dtype, rank) == (first.dtype, first.shape.len())
                && axis < rank
                && (0..rank).all(|other| other == axis || part.shape[other] == first.shape[other])
        }),
        (P::Reduce(_, axes), [x]) => {
            is_number(x)
                && axes.is_sorted_by(|a, b| a < b)
                && axes.iter().all(|&axis| axis < x.shape.len())
        }
        (&P::Gather(indexing), [table, indices]) => can_index(indexing, table, indices),
        (&P::Scatter(indexing, _), [updates, indices]) => {
            can_index(indexing, updates, indices)
                && updates.shape[indexing.axis] == indices.shape[indexing.batch]
        }
        (&P::Update(indexing, _), [array, updates, indices]) => {
            let gather = P::Gather(indexing);
            can_index(indexing, array, indices)
                && gather.result_types(&[array, indices])[0] == **updates
        }
        (P::Argsort, [keys]) => !keys.shape.is_empty(),
        (&P::Rotate { shift, subgroup_size }, [x]) => {
            shift < subgroup_size && x.len().is_multiple_of(subgroup_size)
        }
        (P::MatMul { .. }, [a, b]) => can_multiply(a, b),
        (P::Solve(_), [a, b]) => {
            can_multiply(a, b) && a.shape[a.shape.len() - 2] == a.shape[a.shape.len() - 1]
        }
        (P::Decomposition(kind), [a]) => match *a.shape {
            [.., m, n] if a.dtype.is_float() && m.min(n) > 0 => {
                m == n || matches!(kind, super::Decomposition::Qr | super::Decomposition::Svd)
            }
            _ => false,
        },
        (P::Fourier(fourier), [re, im]) => {
            re == im && re.dtype.is_float() && fourier.axis < re.shape.len()
        }
        (P::Scan(scan), _) => can_loop(scan, operands) && !(scan.sweep.mapped && scan.carries > 0),
        (P::Associative(Associative(scan)), _) => {
            let Scan { body, carries, streams, .. } = scan;
            can_loop(scan, operands)
                && [*streams, body.outputs.len()] == [*carries; 2]
                && (0..*carries).all(|i| body[body.inputs[carries + i]] == *operands[i])
        }
        (P::Recurrence(linear), [first, ..]) => {
            let (size, stack) = (linear.size, first.stacked(linear.sweep.length));
            let stacks =
                usize::from(linear.slopes) * size * size + usize::from(linear.terms) * size;
            operands.len() == size + stacks
                && operands[..size].iter().all(|state| state == first)
                && operands[size..].iter().all(|&stream| *stream == stack)
        }
        (P::Call(call), _) if (1..=2.min(operands.len() + 1)).contains(&call.branches.len()) => {
            let (predicate, arguments) = call.split(operands);
            let results = |branch: &Program| branch.types_of(&branch.outputs);
            predicate.iter().all(|&flag| *flag == Type::new(DType::Bool, &[]))
                && call.branches.iter().all(|branch| {
                    takes(branch, arguments) && results(branch) == results(&call.branches[0])
                })
        }
        (P::Named(named), _) => takes(&named.body, operands),
        _ => false,
    }
}

fn is_defined_on(op: Binary, dtype: DType) -> bool {
    use Binary::*;
    match op {
        And | Or | Xor => !dtype.is_float(),
        ShiftLeft | ShiftRight => dtype == DType::I32,
        Pow | Atan2 | Hypot | Fmod | LogAddExp => dtype.is_float(),
        _ => dtype != DType::Bool,
    }
}

fn can_index(Indexing { batch, axis }: Indexing, table: &Type, indices: &Type) -> bool {
    (batch..table.shape.len()).contains(&axis)
        && (indices.dtype, indices.shape.len()) == (DType::I32, batch + 1)
        && indices.shape[..batch] == table.shape[..batch]
}

fn can_multiply(a: &Type, b: &Type) -> bool {
    match (&a.shape[..], &b.shape[..]) {
        ([left @ .., _, columns], [right @ .., rows, _]) => {
            (a.dtype, left, columns) == (b.dtype, right, rows)
        }
        _ => false,
    }
}

/// Whether the body takes a row of each stream and the other operands whole, and keeps the carries' types.
fn can_loop(Scan { body, sweep, carries, streams }: &Scan, operands: &[&Type]) -> bool {
    let fits = |(i, (&operand, &input)): (usize, (&&Type, &Var))| match i {
        _ if i < *carries => *operand == body[input] && *operand == body[body.outputs[i]],
        _ if i < carries + streams => *operand == body[input].stacked(sweep.length),
        _ => *operand == body[input],
    };
    let has_flag = || *carries > 0 && *streams == 0 && *operands[0] == Type::new(DType::Bool, &[]);
    operands.len() == body.inputs.len()
        && carries + streams <= operands.len()
        && *carries <= body.outputs.len()
        && operands.iter().zip(&body.inputs).enumerate().all(fits)
        && (!sweep.conditional || has_flag())
}
