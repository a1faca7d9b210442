//! Reading a unit as people type it. Whatever could be read in two ways is refused.
//!
//! ```text
//! unit     = [factor {[times] factor}] {"/" factor}
//! factor   = (name | number | "(" unit ")" | "sqrt(" unit ")" | "√" factor) [exponent]
//! exponent = "^-3" | "**2" | "^0.5" | "^(1/2)" | "^{-1}" | "⁻²" | "-1" | "2"
//! ```

use super::{Atom, Exponent, RuntimeUnit, names};
use crate::error::{Error, Result};
use crate::unit::One;
use crate::unit::symbol::SUPERSCRIPTS;

/// In characters. It also bounds the depth of brackets.
pub(super) const LONGEST: usize = 200;
const TIMES: [char; 7] = ['*', '·', '⋅', '∙', '•', '×', '.'];
const MINUS: [char; 3] = ['-', '−', '–'];
const BRACKETS: [(char, char); 3] = [('(', ')'), ('[', ']'), ('{', '}')];

/// As in `1h30min` or `12°30′`.
const COMPOUND: &str = "a number after a name may be a power or a further part; write a power as in \
                        `m^2`, and a quantity in one unit";

type Parsed<T> = Result<T, String>;

pub(super) fn parse(text: &str) -> Result<RuntimeUnit> {
    if let Some((end, _)) = text.char_indices().nth(LONGEST) {
        let problem = format!("it has over {LONGEST} characters");
        return Err(Error::Unit { text: format!("{}…", &text[..end]), problem });
    }
    let mut parser = Parser { rest: text.trim_start_matches('\u{FEFF}').trim(), open_power: false };
    let whole = |parser: &mut Parser| {
        let unit = if parser.rest.is_empty() { RuntimeUnit::default() } else { parser.unit()? };
        match parser.rest {
            "" => unit.check_size().map(|()| unit),
            rest => Err(format!("`{rest}` was not expected")),
        }
    };
    whole(&mut parser).map_err(|problem| Error::Unit { text: text.into(), problem })
}

pub(super) fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_in_name)
}

pub(super) fn is_in_name(c: char) -> bool {
    let is_operator = TIMES.contains(&c) || MINUS.contains(&c) || "()[]{}/^+,√⁺⁻".contains(c);
    !(is_operator || c.is_whitespace() || c.is_control() || c.is_numeric())
}

struct Parser<'t> {
    rest: &'t str,
    /// Whether the last factor ended in an exponent that a fraction's slash could continue.
    open_power: bool,
}

impl<'t> Parser<'t> {
    fn unit(&mut self) -> Parsed<RuntimeUnit> {
        self.skip_spaces();
        let mut unit = RuntimeUnit::default();
        if !self.rest.starts_with('/') {
            unit = self.factor()?;
        }
        let mut divided = false;
        loop {
            self.skip_spaces();
            if self.rest.is_empty() || self.rest.starts_with(BRACKETS.map(|(_, close)| close)) {
                return Ok(unit);
            }
            let (before, is_quotient) = (self.rest, self.eat(&['/']));
            let is_spelled = is_quotient || (self.eat(&TIMES) && !before.starts_with('.'));
            self.skip_spaces();
            if self.at_digit() && is_quotient && self.open_power {
                return Err("write a fractional power in brackets, as in `m^(1/2)`".into());
            } else if self.at_digit() && !is_spelled {
                return Err(format!("`{before}` was not expected; write a power as in `m^2`"));
            }
            let factor = self.factor()?;
            if divided && !is_quotient {
                return Err("a product after `/` needs brackets, as in `J/(mol K)`".into());
            }
            divided |= is_quotient;
            unit = times(&unit, &factor, if is_quotient { -1 } else { 1 }.into())?;
        }
    }

    fn factor(&mut self) -> Parsed<RuntimeUnit> {
        let (one, half) = (RuntimeUnit::default(), Exponent::new(1, 2));
        if self.eat(&['√']) {
            return times(&one, &self.factor()?, half);
        }
        if self.at_digit() {
            return self.number();
        }
        let name = self.take_while(is_in_name);
        if ["°", "′", "″"].contains(&name) && self.at_digit() {
            return Err(COMPOUND.into());
        }
        let base = match name {
            "" => self.bracketed(Self::unit)?,
            "sqrt" => times(&one, &self.bracketed(Self::unit)?, half)?,
            name => self.named(name)?.into(),
        };
        times(&one, &base, self.exponent(true)?)
    }

    fn named(&self, name: &str) -> Parsed<Atom> {
        let atom = names::find(name).ok_or_else(|| names::explain(name))?;
        // Otherwise `deg C` would be an angle times a charge.
        let next = self
            .rest
            .trim_start_matches([' ', '.'])
            .trim_start()
            .split(|c| !is_in_name(c))
            .next()
            .unwrap_or_default();
        match next {
            "C" | "F" | "K" if atom.symbol == "°" => Err(names::explain(&format!("°{next}"))),
            _ => Ok(atom),
        }
    }

    /// A scale factor, such as `100`, `2.5e-3` or `10^-6`.
    fn number(&mut self) -> Parsed<RuntimeUnit> {
        let start = self.rest;
        self.decimal();
        let mut exponent = Parser { ..*self };
        if exponent.eat(&['e', 'E']) && (exponent.eat(&['+', '-']), exponent.at_digit()).1 {
            exponent.digits();
            self.rest = exponent.rest;
        }
        let text = &start[..start.len() - self.rest.len()];
        let (base, power) = (text.parse::<f64>().unwrap_or(f64::NAN), self.exponent(false)?);
        // `pow` may miss a power of ten by a bit.
        let exact = format!("1e{power}").parse().ok().filter(|_| base == 10.0);
        match exact
            .unwrap_or_else(|| libm::pow(base, *power.numer() as f64 / *power.denom() as f64))
        {
            1.0 => Ok(RuntimeUnit::default()),
            x if (1e-4..1e7).contains(&x) => Ok(Atom::of::<One>(&x.to_string(), x).into()),
            x if x.is_normal() => Ok(Atom::of::<One>(&format!("{x:e}"), x).into()),
            _ => Err(format!("the factor `{text}` is zero, or outside the range of f64")),
        }
    }

    /// It is 1 if there is none. After a name, it may be a `bare` integer, as in `s-1`.
    fn exponent(&mut self, bare: bool) -> Parsed<Exponent> {
        self.open_power = false;
        let raised = self.take_while(|c| SUPERSCRIPTS.contains(&c) || "⁺⁻".contains(c));
        if !raised.is_empty() {
            let lowered = |c| match SUPERSCRIPTS.iter().position(|&digit| digit == c) {
                Some(digit) => char::from(b'0' + digit as u8),
                None if c == '⁻' => '-',
                None => '+',
            };
            let power = raised.chars().map(lowered).collect::<String>().parse::<i32>();
            return Ok(i64::from(power.map_err(|_| format!("`{raised}` is not a power"))?).into());
        }
        let after_spaces = self.rest.trim_start();
        if let Some(rest) = after_spaces.strip_prefix('^').or(after_spaces.strip_prefix("**")) {
            self.rest = rest.trim_start();
            if self.rest.starts_with(BRACKETS.map(|(open, _)| open)) {
                return self.bracketed(Self::fraction);
            }
            self.open_power = true;
            return self.signed(Self::decimal);
        }
        let mut sign = Parser { ..*self };
        _ = sign.eat(&MINUS) || sign.eat(&['+']);
        self.open_power = bare && sign.at_digit();
        if !self.open_power {
            return Ok(1.into());
        }
        match sign.digits().len() == 1 && !sign.rest.starts_with(is_in_name) {
            true => self.signed(Self::digits),
            false => Err(COMPOUND.into()),
        }
    }

    fn fraction(&mut self) -> Parsed<Exponent> {
        self.skip_spaces();
        let numerator = self.signed(Self::decimal)?;
        self.skip_spaces();
        if !self.eat(&['/']) {
            return Ok(numerator);
        }
        self.skip_spaces();
        match self.signed(Self::decimal)? {
            zero if zero == 0.into() => Err("an exponent's denominator is zero".into()),
            denominator => Ok(numerator / denominator),
        }
    }

    /// A number of up to nine digits, which `read` finds.
    fn signed(&mut self, read: fn(&mut Self) -> &'t str) -> Parsed<Exponent> {
        let negative = !self.eat(&['+']) && self.eat(&MINUS);
        let text = read(self);
        let (whole, places) = text.split_once('.').unwrap_or((text, ""));
        let digits = Some([whole, places].concat()).filter(|digits| digits.len() <= 9);
        let digits = digits.and_then(|digits| digits.parse::<i64>().ok());
        let digits = digits.ok_or("an exponent must be a number of up to nine digits")?;
        Ok(Exponent::new(if negative { -digits } else { digits }, 10_i64.pow(places.len() as u32)))
    }

    fn bracketed<T>(&mut self, inside: fn(&mut Self) -> Parsed<T>) -> Parsed<T> {
        let Some((open, close)) = BRACKETS.into_iter().find(|&(open, _)| self.eat(&[open])) else {
            return Err(match self.rest {
                "" => "it ends where a unit was expected".into(),
                rest => format!("a unit was expected at `{rest}`"),
            });
        };
        let value = inside(self)?;
        self.skip_spaces();
        self.eat(&[close]).then_some(value).ok_or(format!("a `{open}` is not closed"))
    }

    /// A point that no digit follows is a product, as in `m^2.s^-1`.
    fn decimal(&mut self) -> &'t str {
        let start = self.rest;
        self.digits();
        let mut places = Parser { ..*self };
        if places.eat(&['.']) && !places.digits().is_empty() {
            self.rest = places.rest;
        }
        &start[..start.len() - self.rest.len()]
    }

    fn digits(&mut self) -> &'t str {
        self.take_while(|c| c.is_ascii_digit())
    }

    fn at_digit(&self) -> bool {
        self.rest.starts_with(|c: char| c.is_ascii_digit())
    }

    fn skip_spaces(&mut self) {
        self.rest = self.rest.trim_start();
    }

    fn eat(&mut self, any: &[char]) -> bool {
        self.rest.strip_prefix(any).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, test: impl Fn(char) -> bool) -> &'t str {
        let taken;
        (taken, self.rest) =
            self.rest.split_at(self.rest.find(|c| !test(c)).unwrap_or(self.rest.len()));
        taken
    }
}

fn times(unit: &RuntimeUnit, other: &RuntimeUnit, power: Exponent) -> Parsed<RuntimeUnit> {
    unit.times(other, power).map_err(|_| "an exponent does not fit 64 bits".into())
}
