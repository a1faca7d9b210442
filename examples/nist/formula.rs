//! NIST's formulas, such as `b1 * (1 - exp[-b2*x**2])`, as functions of the parameters `b`.

use covector::Array;
use std::collections::HashMap;

const LONGEST: usize = 1000;

#[derive(Clone)]
pub enum Formula {
    Number(f64),
    Column(Array),
    Parameter(usize),
    Call(fn(&Array) -> Array, Box<Formula>),
    Binary(char, Box<[Formula; 2]>),
}

impl Formula {
    pub fn parse(text: &str, names: &HashMap<String, Formula>) -> Result<Self, String> {
        if text.len() > LONGEST {
            return Err(format!("a formula may have at most {LONGEST} characters"));
        }
        let plain = text.to_lowercase().replace("**", "^").replace('[', "(").replace(']', ")");
        let mut parser = Parser { rest: &plain, names };
        let formula = parser.sum().and_then(|formula| match parser.rest.trim() {
            "" => Ok(formula),
            rest => Err(format!("{rest:?} is left over")),
        });
        formula.map_err(|problem| format!("in the formula {:?}, {problem}", text.trim()))
    }

    pub fn at(&self, b: &Array) -> Array {
        match self {
            Self::Number(value) => Array::scalar(*value),
            Self::Column(values) => values.clone(),
            Self::Parameter(i) => b.index_axis(0, *i),
            Self::Call(function, argument) => function(&argument.at(b)),
            Self::Binary(operator, sides) => {
                let (left, right) = (sides[0].at(b), sides[1].at(b));
                match operator {
                    '+' => left + right,
                    '-' => left - right,
                    '*' => left * right,
                    '/' => left / right,
                    _ => left.pow(right),
                }
            }
        }
    }
}

struct Parser<'a> {
    rest: &'a str,
    names: &'a HashMap<String, Formula>,
}

type Parsed = Result<Formula, String>;

impl<'a> Parser<'a> {
    fn symbol(&mut self, choices: &str) -> Option<char> {
        self.rest = self.rest.trim_start();
        let symbol = self.rest.chars().next().filter(|&next| choices.contains(next))?;
        self.rest = &self.rest[1..];
        Some(symbol)
    }

    fn chain(&mut self, operators: &str, operand: fn(&mut Self) -> Parsed) -> Parsed {
        let mut left = operand(self)?;
        while let Some(operator) = self.symbol(operators) {
            left = Formula::Binary(operator, Box::new([left, operand(self)?]));
        }
        Ok(left)
    }

    fn sum(&mut self) -> Parsed {
        self.chain("+-", |parser| parser.chain("*/", Self::power))
    }

    /// `-x^2` is `-(x^2)`, and `x^-2` is allowed.
    fn power(&mut self) -> Parsed {
        if self.symbol("-").is_some() {
            return Ok(Formula::Call(|x| -x, Box::new(self.power()?)));
        }
        let base = self.atom()?;
        match self.symbol("^") {
            Some(operator) => Ok(Formula::Binary(operator, Box::new([base, self.power()?]))),
            None => Ok(base),
        }
    }

    fn atom(&mut self) -> Parsed {
        if self.symbol("(").is_some() {
            let inner = self.sum()?;
            return self.symbol(")").map(|_| inner).ok_or("a bracket is not closed".into());
        }
        let function = match self.word() {
            "exp" => Array::exp,
            "log" => Array::log,
            "sqrt" => Array::sqrt,
            "sin" => Array::sin,
            "cos" => Array::cos,
            "arctan" => Array::atan,
            "" => return Err(format!("a number or a name is missing before {:?}", self.rest)),
            word => {
                let known = self.names.get(word).cloned();
                let number = word.parse().ok().map(Formula::Number);
                return known.or(number).ok_or(format!("{word:?} is unknown"));
            }
        };
        Ok(Formula::Call(function, Box::new(self.atom()?)))
    }

    /// A name, or a number with its exponent.
    fn word(&mut self) -> &'a str {
        let is_number = self.rest.starts_with(|c: char| c.is_ascii_digit() || c == '.');
        let ends = |&(i, c): &(usize, char)| match c {
            '+' | '-' => !(is_number && self.rest[..i].ends_with('e')),
            _ => !(c.is_alphanumeric() || c == '.'),
        };
        let end = self.rest.char_indices().find(ends).map_or(self.rest.len(), |(i, _)| i);
        let word;
        (word, self.rest) = self.rest.split_at(end);
        word
    }
}
