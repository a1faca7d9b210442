//! `#[primitive]`: the body becomes a closure of one argument, and is called with its rules.

use crate::{bare, gather, is_bare_float};
use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{
    Error, Expr, FnArg, Ident, ItemFn, Pat, ReceiverKind, Result, ReturnType, Type, parse_quote,
};

const OPTIONS: [&str; 3] = ["jvp", "vjp", "batch"];

/// One argument: how the body knows it, how the outer function does, and its type without the `&`.
struct Argument {
    pattern: TokenStream,
    name: Ident,
    ty: Type,
    is_reference: bool,
}

pub fn expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let rules = parse_options(options)?;
    let ItemFn { attrs, vis, mut sig, block, .. } = syn::parse2(item.clone())
        .map_err(|_| Error::new_spanned(item, "`#[primitive]` goes on a function with a body"))?;
    if let Some(keyword) = sig.constness.map(|own| own.span).or(sig.asyncness.map(|own| own.span)) {
        return Err(Error::new(keyword, "a primitive is an ordinary function"));
    }
    let ReturnType::Type(_, result) = sig.output.clone() else {
        return Err(Error::new_spanned(&sig.ident, "a primitive must return something"));
    };
    check_type(&result)?;
    let arguments = gather(sig.inputs.iter_mut().enumerate().map(Argument::take))?;

    let copies = arguments.iter().map(|Argument { name, is_reference, .. }| {
        let borrow = (!is_reference).then(|| quote!(&));
        quote!(::covector::__private::copy(#borrow #name))
    });
    let types = arguments.iter().map(|argument| &argument.ty);
    let (x, x_type, places) = match &arguments[..] {
        [] => return Err(Error::new_spanned(&sig.ident, "a primitive must take something")),
        [_] => (quote!(#(#copies)*), quote!(#(#types)*), vec![quote!(__x)]),
        _ => {
            let places = (0..arguments.len()).map(syn::Index::from).map(|i| quote!(&__x.#i));
            (quote!((#(#copies),*)), quote!((#(#types),*)), places.collect())
        }
    };
    let bindings =
        arguments.iter().zip(places).map(|(Argument { pattern, is_reference, .. }, place)| {
            match is_reference {
                true => quote!(let #pattern = #place;),
                false => quote!(let #pattern = ::covector::__private::copy(#place);),
            }
        });
    let body = renamed_self(block.stmts.iter().map(ToTokens::to_token_stream).collect());
    let rules = OPTIONS.iter().zip(rules).map(|(option, rule)| {
        let option = format_ident!("{option}");
        match rule {
            Some(rule) => {
                quote_spanned!(rule.span()=> #option: ::core::option::Option::Some(#rule))
            }
            None => quote!(#option: ::core::option::Option::None),
        }
    });
    let name = sig.ident.to_string();
    let tracked = !attrs.iter().any(|attribute| attribute.path().is_ident("track_caller"));
    let tracked = tracked.then(|| quote!(#[track_caller]));
    Ok(quote! {
        #(#attrs)*
        #tracked
        #vis #sig {
            let __path = ::core::any::type_name_of_val(&|| ()).trim_end_matches("::{{closure}}");
            let __definition = ::covector::__private::Definition::<#x_type, #result> {
                body: |__x| { #(#bindings)* #body },
                #(#rules),*
            };
            __definition.call(#name, __path, &#x)
        }
    })
}

fn parse_options(options: TokenStream) -> Result<[Option<Expr>; 3]> {
    let mut rules = [None, None, None];
    let parser = syn::meta::parser(|option| {
        let Some(position) = OPTIONS.iter().position(|name| option.path.is_ident(name)) else {
            return Err(option.error("expected `jvp = …`, `vjp = …` or `batch = …`"));
        };
        if rules[position].is_some() {
            return Err(option.error("this rule is given twice"));
        }
        rules[position] = Some(option.value()?.parse()?);
        Ok(())
    });
    parser.parse2(options)?;
    Ok(rules)
}

impl Argument {
    /// Leaves a plain name in the signature, in place of any pattern.
    fn take((position, input): (usize, &mut FnArg)) -> Result<Self> {
        let mutable = |span| Error::new(span, "a primitive cannot change its arguments");
        match input {
            FnArg::Receiver(receiver) => {
                let is_reference = match &receiver.kind {
                    ReceiverKind::Reference(_, _, Some(token)) => return Err(mutable(token.span)),
                    ReceiverKind::Reference(..) => true,
                    ReceiverKind::Value => false,
                    _ => return Err(Error::new_spanned(receiver, "expected `&self` or `self`")),
                };
                let (mutability, name) = (receiver.mutability.take(), receiver.self_token.into());
                let own = Ident::new("__self", Span::call_site());
                Ok(Self {
                    pattern: quote!(#mutability #own),
                    name,
                    ty: parse_quote!(Self),
                    is_reference,
                })
            }
            FnArg::Typed(input) => {
                let (ty, is_reference) = match bare(&input.ty) {
                    // Text has no tangent, and is kept as it is.
                    Type::Reference(_) if is_static_text(&input.ty) => ((*input.ty).clone(), false),
                    Type::Reference(own) if let Some(token) = own.mutability => {
                        return Err(mutable(token.span));
                    }
                    Type::Reference(own) => ((*own.elem).clone(), true),
                    other => (other.clone(), false),
                };
                check_type(&ty)?;
                let name = match &*input.pat {
                    Pat::Ident(own) => own.ident.clone(),
                    _ => format_ident!("argument{position}"),
                };
                let pattern =
                    std::mem::replace(&mut *input.pat, parse_quote!(#name)).into_token_stream();
                Ok(Self { pattern, name, ty, is_reference })
            }
        }
    }
}

fn is_static_text(ty: &Type) -> bool {
    ty.to_token_stream().to_string() == quote!(&'static str).to_string()
}

fn check_type(ty: &Type) -> Result<()> {
    let problem = match bare(ty) {
        _ if is_static_text(ty) => return Ok(()),
        Type::Path(own) if own.path.is_ident("str") => {
            "text is kept with the rules: use `&'static str` or `String`"
        }
        _ if is_bare_float(ty) => "a bare float cannot be differentiated: use an `Array`",
        Type::ImplTrait(_) => "the rules are checked against this type, so name it",
        Type::Slice(_) => "use a `Vec` or a fixed array",
        Type::Reference(_) => "a primitive's values are owned, or borrowed once as arguments",
        _ => return Ok(()),
    };
    Err(Error::new_spanned(ty, problem))
}

/// The body with `__self` for the value `self`, which a closure without captures cannot see.
fn renamed_self(tokens: TokenStream) -> TokenStream {
    let (mut tokens, mut renamed) = (tokens.into_iter().peekable(), Vec::new());
    while let Some(token) = tokens.next() {
        let is_path =
            matches!(tokens.peek(), Some(TokenTree::Punct(next)) if next.as_char() == ':');
        renamed.push(match token {
            TokenTree::Ident(own) if own == "self" && !is_path => {
                Ident::new("__self", own.span().resolved_at(Span::call_site())).into()
            }
            TokenTree::Group(own) => {
                let mut group = Group::new(own.delimiter(), renamed_self(own.stream()));
                group.set_span(own.span());
                group.into()
            }
            other => other,
        });
    }
    renamed.into_iter().collect()
}
