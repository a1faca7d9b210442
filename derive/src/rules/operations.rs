//! The operations that a rule can be for.

use syn::{Error, Ident, Result};

/// Their names, by their number of operands. `concat` takes one list.
const OPERATIONS: [&str; 3] = [
    "lift neg abs sign floor round square powi sqrt cbrt exp expm1 log log1p log2 log10 sin cos tan \
     asin acos atan sinh cosh tanh asinh acosh atanh sigmoid erf lgamma exponent pow2 not to_f32 \
     to_f64 to_i32 to_i64 reshape broadcast permute slice concat sum max min prod norm logsumexp \
     softmax argsort det slogdet cholesky lu qr eigh svd",
    "add sub mul div pow atan2 hypot fmod logaddexp maximum minimum less less_equal equal and or \
     xor matmul solve solve_triangular take scatter fft",
    "select put",
];

/// Array methods that are traced as other operations, and those.
const COMPOSED: [(&str, &str); 8] = [
    ("greater", "`less`"),
    ("greater_equal", "`less_equal`"),
    ("recip", "`div`"),
    ("mean", "`sum` and `div`"),
    ("clamp", "`maximum` and `minimum`"),
    ("transpose", "`permute`"),
    ("cast", "`to_f32`, `to_f64`, `to_i32` or `to_i64`"),
    ("cumsum", "`add`"),
];

/// Fails unless `name` is an operation that takes so many `operands`.
pub fn check(name: &Ident, operands: usize, parameters: &impl quote::ToTokens) -> Result<()> {
    let has = |names: &&str| names.split_whitespace().any(|own| name == own);
    let problem = match (
        OPERATIONS.iter().position(has),
        COMPOSED.iter().find(|(own, _)| name == own),
    ) {
        (Some(position), _) if position + 1 == operands => return Ok(()),
        (Some(position), _) => {
            let wanted = ["one operand", "two operands", "three operands"][position];
            let message = format!("`{name}` has {wanted}, but this rule takes {operands}");
            return Err(Error::new_spanned(parameters, message));
        }
        (None, Some((_, parts))) => format!("`{name}` has no rule of its own: it runs as {parts}"),
        (None, None) => format!(
            "`{name}` is not an operation. Name one with `#[rule(…)]`, or move this function to \
             another `impl`. The operations are: {}",
            OPERATIONS.join(" ").split_whitespace().collect::<Vec<_>>().join(", ")
        ),
    };
    Err(Error::new_spanned(name, problem))
}
