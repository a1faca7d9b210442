//! The operations that a rule can be for. The library's table of element-wise functions has some of them, and
//! reaches this crate as the input of `checked_rule!`.

use crate::gather;
use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::{ParseStream, Parser};
use syn::{Error, Ident, LitInt, Result, Token, braced, bracketed, parenthesized};

/// The names that are not in the table, by their number of operands. `concat` takes one list.
const OTHERS: [&str; 3] = [
    "lift neg powi exponent pow2 not to_f32 to_f64 to_i32 to_i64 reshape broadcast permute slice concat \
     sum max min prod norm logsumexp softmax argsort det slogdet cholesky lu qr eigh svd",
    "add sub mul div fmod and or xor matmul solve solve_triangular take scatter fft",
    "select put",
];

/// Array methods that are traced as other operations, and those.
const COMPOSED: [(&str, &str); 4] = [
    ("mean", "`sum` and `div`"),
    ("transpose", "`permute`"),
    ("cast", "`to_f32`, `to_f64`, `to_i32` or `to_i64`"),
    ("cumsum", "`add`"),
];

/// Tokens that expand to `rule`, if each of `names` is an operation that takes so many `operands`.
pub fn if_known(
    names: &[Ident],
    operands: usize,
    parameters: &TokenStream,
    rule: &TokenStream,
) -> TokenStream {
    quote! {
        ::covector::__elementwise! {
            [::covector::__checked_rule] { [#(#names)*] #operands (#parameters) #rule }
        }
    }
}

/// Takes what [`if_known`] put in braces, and then `kind (parameters) [names]` for each section of the table.
pub fn checked_rule(input: TokenStream) -> Result<TokenStream> {
    let parse = |input: ParseStream| {
        let (request, parameters);
        braced!(request in input);
        let (names, operands) = (list(&request)?, request.parse::<LitInt>()?.base10_parse()?);
        parenthesized!(parameters in request);
        let (parameters, operations) = (parameters.parse()?, Operations::parse(input)?);
        let rule = request.parse()?;
        gather(names.iter().map(|name| operations.check(name, operands, &parameters))).map(|_| rule)
    };
    parse.parse2(input)
}

fn list(input: ParseStream) -> Result<Vec<Ident>> {
    let names;
    bracketed!(names in input);
    std::iter::from_fn(|| (!names.is_empty()).then(|| names.parse())).collect()
}

struct Operations {
    /// Each with its number of operands.
    primitive: Vec<(String, usize)>,
    composed: Vec<String>,
}

impl Operations {
    fn parse(input: ParseStream) -> Result<Self> {
        let (mut primitive, mut composed) = (Vec::new(), Vec::new());
        while !input.is_empty() {
            let (kind, parameters): (Ident, _);
            kind = input.parse()?;
            parenthesized!(parameters in input);
            let operands =
                parameters.parse_terminated(<Ident as syn::parse::Parse>::parse, Token![,])?.len();
            let names = list(input)?.into_iter().map(|name| name.to_string());
            match kind == "primitive" {
                true => primitive.extend(names.map(|name| (name, operands))),
                false => composed.extend(names),
            }
        }
        for (names, operands) in OTHERS.iter().zip(1..) {
            primitive.extend(names.split_whitespace().map(|name| (name.into(), operands)));
        }
        Ok(Self { primitive, composed })
    }

    /// Fails unless `name` is an operation that takes so many `operands`.
    fn check(&self, name: &Ident, operands: usize, parameters: &TokenStream) -> Result<()> {
        if let Some(&(_, wanted)) = self.primitive.iter().find(|(own, _)| name == own) {
            let spelled = ["one operand", "two operands", "three operands"][wanted - 1];
            let message = format!("`{name}` has {spelled}, but this rule takes {operands}");
            return if wanted == operands {
                Ok(())
            } else {
                Err(Error::new_spanned(parameters, message))
            };
        }
        let problem = match COMPOSED.iter().find(|(own, _)| name == own) {
            Some((_, parts)) => format!("`{name}` has no rule of its own: it runs as {parts}"),
            None if self.composed.iter().any(|own| name == own) => format!(
                "`{name}` has no rule of its own: it runs as other operations, which `listing` shows"
            ),
            None => format!(
                "`{name}` is not an operation. Name one with `#[rule(…)]`, or move this function to \
                 another `impl`. The operations are: {}",
                Vec::from_iter(self.primitive.iter().map(|(name, _)| name.as_str())).join(", ")
            ),
        };
        Err(Error::new_spanned(name, problem))
    }
}
