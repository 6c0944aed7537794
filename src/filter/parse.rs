//! Turns the text of a filter into an expression.

use std::{iter::Peekable, str::Chars, vec};

use anyhow::{Context, Result, bail, ensure};

use super::{Expression, Term};

const DEEPEST: usize = 32;

enum Token {
    Open,
    Close,
    Not,
    Or,
    Term(Term),
}

type Tokens = Peekable<vec::IntoIter<Token>>;

pub(super) fn expression(source: &str) -> Result<Expression> {
    let mut tokens = tokens(source)?.into_iter().peekable();
    let expression = any(&mut tokens, 0)?;
    ensure!(tokens.next().is_none(), "a `)` closes nothing");
    Ok(expression)
}

fn any(tokens: &mut Tokens, depth: usize) -> Result<Expression> {
    let mut choices = vec![all(tokens, depth)?];
    while tokens.next_if(|token| matches!(token, Token::Or)).is_some() {
        choices.push(all(tokens, depth)?);
    }
    Ok(Expression::Any(choices))
}

fn all(tokens: &mut Tokens, depth: usize) -> Result<Expression> {
    let mut parts = vec![one(tokens, depth)?];
    while !matches!(tokens.peek(), None | Some(Token::Or | Token::Close)) {
        parts.push(one(tokens, depth)?);
    }
    // Text terms read a body from the file, so they are tried last.
    parts.sort_by_key(|part| matches!(part, Expression::Term(Term::Text(_) | Term::Args(_))));
    Ok(Expression::All(parts))
}

fn one(tokens: &mut Tokens, depth: usize) -> Result<Expression> {
    ensure!(depth < DEEPEST, "the filter is nested more than {DEEPEST} deep");
    match tokens.next() {
        Some(Token::Term(term)) => Ok(Expression::Term(term)),
        Some(Token::Not) => Ok(Expression::Not(Box::new(one(tokens, depth + 1)?))),
        Some(Token::Open) => {
            let inner = any(tokens, depth + 1)?;
            tokens.next().context("a `(` is not closed")?;
            Ok(inner)
        }
        Some(Token::Or | Token::Close) | None => bail!("a term is missing"),
    }
}

fn tokens(source: &str) -> Result<Vec<Token>> {
    let (mut chars, mut tokens) = (source.chars().peekable(), Vec::new());
    while chars.peek().is_some() {
        match chars.next_if(|c| c.is_whitespace() || "()-".contains(*c)) {
            Some('(') => tokens.push(Token::Open),
            Some(')') => tokens.push(Token::Close),
            Some('-') => tokens.push(Token::Not),
            Some(_) => {}
            None => tokens.push(word(&mut chars)?),
        }
    }
    Ok(tokens)
}

fn word(chars: &mut Peekable<Chars>) -> Result<Token> {
    let (mut key, mut value, mut quoted) = (None, String::new(), false);
    while let Some(c) = chars.next_if(|c| !c.is_whitespace() && !"()".contains(*c)) {
        match c {
            ':' if key.is_none() && !quoted => key = Some(std::mem::take(&mut value)),
            // An apostrophe inside a word is only an apostrophe.
            '"' | '\'' if c == '"' || value.is_empty() => {
                quoted = true;
                read_quoted(chars, c, &mut value)?;
            }
            _ => value.push(c),
        }
    }
    if key.is_none() && !quoted && value.eq_ignore_ascii_case("or") {
        return Ok(Token::Or);
    }
    Term::new(key.as_deref(), &value).map(Token::Term)
}

fn read_quoted(chars: &mut Peekable<Chars>, quote: char, value: &mut String) -> Result<()> {
    loop {
        match chars.next().context("a quote is not closed")? {
            c if c == quote => return Ok(()),
            '\\' => value.push(chars.next_if(|&c| c == quote || c == '\\').unwrap_or('\\')),
            c => value.push(c),
        }
    }
}
