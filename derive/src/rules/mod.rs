//! `#[rule]` and `#[rules]`: each function stays, and gains an entry in the linker's list of rules.

mod operations;

pub use operations::checked_rule;

use crate::{bare, gather};
use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{
    Attribute, Error, ExprPath, FnArg, GenericParam, Generics, Ident, ImplItem, ItemFn, ItemImpl,
    Meta, ReceiverKind, Result, ReturnType, Signature, Token, Type,
};

#[derive(Default)]
struct Options {
    operations: Vec<Ident>,
    primitives: Vec<ExprPath>,
    /// The values of each type parameter.
    types: Vec<(Ident, Vec<Type>)>,
}

impl Options {
    fn parse(tokens: TokenStream) -> Result<Self> {
        let mut options = Self::default();
        let parser = syn::meta::parser(|option| {
            let name = option.path.require_ident()?.clone();
            if name == "primitive" {
                options.primitives.push(option.value()?.parse()?);
            } else if option.input.peek(Token![=]) {
                let types =
                    Punctuated::<Type, Token![|]>::parse_separated_nonempty(option.value()?)?;
                options.types.push((name, types.into_iter().collect()));
            } else if options.operations.contains(&name) {
                return Err(option.error("this operation is given twice"));
            } else {
                options.operations.push(name);
            }
            Ok(())
        });
        parser.parse2(tokens)?;
        Ok(options)
    }

    /// `item` once for each choice of values for the parameters, which are aliases there.
    fn instances(&self, generics: &Generics, item: TokenStream) -> Result<TokenStream> {
        let is_known = |name: &Ident| generics.type_params().any(|own| own.ident == *name);
        if let Some((name, _)) = self.types.iter().find(|(name, _)| !is_known(name)) {
            return Err(Error::new_spanned(name, "there is no such type parameter"));
        }
        generics.params.iter().try_fold(item, |item, parameter| match parameter {
            GenericParam::Lifetime(_) => Ok(item),
            GenericParam::Const(own) => Err(Error::new_spanned(own, "a rule's constants must be fixed")),
            GenericParam::Type(own) => {
                let name = &own.ident;
                let Some((_, types)) = self.types.iter().find(|(listed, _)| listed == name) else {
                    let message = format!("rules are for concrete types: list those of `{name}` in the attribute, as in `{name} = f32 | f64`");
                    return Err(Error::new_spanned(name, message));
                };
                Ok(quote!(#(const _: () = { type #name = #types; #item };)*))
            }
        })
    }
}

pub fn expand_function(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let function: ItemFn = syn::parse2(item.clone()).map_err(|_| {
        Error::new_spanned(item, "`#[rule]` goes on a function, and `#[rules]` on an `impl` block")
    })?;
    if let Some(receiver) = function.sig.receiver() {
        return Err(Error::new_spanned(receiver, "put `#[rules]` on the `impl` block of a method"));
    }
    let entry = entry(&Options::parse(options)?, &function.sig, &function.attrs, quote!())?;
    Ok(quote!(#function #entry))
}

pub fn expand_block(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let mut block: ItemImpl = syn::parse2(item.clone()).map_err(|_| {
        Error::new_spanned(item, "`#[rules]` goes on an `impl` block, and `#[rule]` on a function")
    })?;
    let entries = entries(options, &mut block).unwrap_or_else(Error::into_compile_error);
    Ok(quote!(#block #entries))
}

/// Also removes the `#[rule]` attributes from the block.
fn entries(options: TokenStream, block: &mut ItemImpl) -> Result<TokenStream> {
    let ty = &block.self_ty;
    let functions = block.items.iter_mut().filter_map(|item| match item {
        ImplItem::Fn(function) => Some(function),
        _ => None,
    });
    let entries = Vec::from_iter(functions.map(|function| {
        let is_ours =
            |own: &mut Attribute| own.path().segments.last().is_some_and(|s| s.ident == "rule");
        let lists = function.attrs.extract_if(.., is_ours).filter_map(|own| match own.meta {
            Meta::List(list) if !list.tokens.is_empty() => Some(list.tokens),
            _ => None,
        });
        let lists: Vec<_> = lists.collect();
        Options::parse(quote!(#(#lists),*))
            .and_then(|options| entry(&options, &function.sig, &function.attrs, quote!(<#ty>::)))
            .unwrap_or_else(Error::into_compile_error)
    }));
    if let Some((path, _)) = &block.trait_ {
        return Err(Error::new_spanned(path, "`#[rules]` goes on an `impl` block without a trait"));
    }
    let options = Options::parse(options)?;
    let named = options.operations.iter().map(ToTokens::to_token_stream);
    if let Some(name) = named.chain(options.primitives.iter().map(ToTokens::to_token_stream)).next()
    {
        return Err(Error::new_spanned(
            name,
            "name operations in a `#[rule(…)]` on their function",
        ));
    }
    options.instances(&block.generics, quote!(#(#entries)*))
}

/// The registration of the function with this signature, which is found after `owner`.
fn entry(
    options: &Options,
    signature: &Signature,
    attributes: &[Attribute],
    owner: TokenStream,
) -> Result<TokenStream> {
    let Signature { ident: name, generics, inputs, output, .. } = signature;
    let referents = gather(inputs.iter().map(referent))?;
    let takes_operation = matches!(
        referents.first(),
        Some(Some(Type::Path(ty))) if ty.path.segments.last().is_some_and(|s| s.ident == "Operation")
    );
    let operands = &referents[usize::from(takes_operation)..];
    let own = [name.clone()];
    let is_unnamed = options.operations.is_empty() && options.primitives.is_empty();
    let (operations, primitives) =
        (if is_unnamed { &own[..] } else { &options.operations }, &options.primitives);
    let parameters =
        if inputs.is_empty() { name.to_token_stream() } else { inputs.to_token_stream() };
    let is_list = |operand: &Option<&Type>| matches!(operand, Some(Type::Slice(_)));
    if operands.iter().any(is_list) != operations.iter().any(|own| own == "concat")
        || (operands.iter().any(is_list) && operations.len() > 1)
    {
        return Err(Error::new_spanned(
            parameters,
            "the rule for `concat`, and no other, takes a slice",
        ));
    }
    if let Some(lift) =
        operations.iter().find(|own| *own == "lift" && operations.len() + primitives.len() > 1)
    {
        return Err(Error::new_spanned(lift, "`lift` needs a function of its own"));
    }
    if let ReturnType::Default = output {
        return Err(Error::new_spanned(name, "a rule must return the operation's result"));
    }

    let names: Vec<_> = (0..operands.len()).map(|i| format_ident!("operand{i}")).collect();
    let types = operands
        .iter()
        .map(|own| if is_list(own) { quote!(::std::vec::Vec<_>) } else { quote!(_) });
    let (operation, arguments) = (
        takes_operation.then(|| quote!(_operation,)),
        generics.type_params().map(|own| &own.ident),
    );
    let call = quote_spanned!(name.span()=> |_operation, (#(#names,)*): &(#(#types,)*)| #owner #name::<#(#arguments),*>(#operation #(#names),*));
    let spelled = operations.iter().map(ToString::to_string);
    let keys = quote!(&[
        #(::covector::__private::RuleKey::builtin(#spelled),)*
        #(::covector::__private::RuleKey::primitive(::core::any::type_name_of_val(&#primitives)),)*
    ]);
    // Its span is where a message will say that the rule is.
    let registration =
        quote_spanned!(name.span()=> ::covector::__private::Registration::new(#keys, #call));
    let conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    let entry = options.instances(
        generics,
        quote! {
            #[::covector::__private::linkme::distributed_slice(::covector::__private::RULES)]
            #[linkme(crate = ::covector::__private::linkme)]
            static RULE: fn() -> ::covector::__private::Registration = || #registration;
        },
    )?;
    let entry = operations::if_known(operations, operands.len(), &parameters, &entry);
    Ok(quote!(#(#conditions)* const _: () = { #entry };))
}

/// The type that a parameter refers to, or `None` for `&self`.
fn referent(input: &FnArg) -> Result<Option<&Type>> {
    match input {
        FnArg::Receiver(own) if matches!(own.kind, ReceiverKind::Reference(_, _, None)) => Ok(None),
        FnArg::Typed(own)
            if let Type::Reference(ty) = bare(&own.ty)
                && ty.mutability.is_none() =>
        {
            Ok(Some(bare(&ty.elem)))
        }
        _ => Err(Error::new_spanned(input, "a rule takes its operands by shared reference")),
    }
}
