//! The grammar: sqlparser's generic one, with time travel, less the clauses that nothing plans.
//!
//! `derive_dialect!` overrides only methods that give a constant. It cannot carry our precedence of
//! `&`, `ISNULL` or the letters of a name.

use std::any::TypeId;

use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

#[derive(Debug)]
pub struct LakeDialect;

macro_rules! supported {
    ($($feature:ident)+) => { $(fn $feature(&self) -> bool { true })+ };
}

impl Dialect for LakeDialect {
    /// The parser keeps some syntax, such as `QUALIFY`, for the dialects that it knows.
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_delimited_identifier_start(&self, ch: char) -> bool {
        ch == '"' || ch == '`'
    }

    fn is_identifier_start(&self, ch: char) -> bool {
        ch.is_alphabetic() || ch == '_'
    }

    fn is_identifier_part(&self, ch: char) -> bool {
        ch.is_alphanumeric() || ch == '_' || ch == '$'
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        // The parser would read `1 << 2 & 4` as `1 << (2 & 4)`, which no language does.
        if parser.peek_token_ref().token == Token::Ampersand {
            return Some(Ok(self.prec_value(Precedence::Caret)));
        }
        null_test(parser).map(|_| Ok(self.prec_value(Precedence::Is)))
    }

    fn parse_infix(
        &self,
        parser: &mut Parser,
        operand: &Expr,
        _: u8,
    ) -> Option<Result<Expr, ParserError>> {
        let test = null_test(parser)?;
        parser.advance_token();
        Some(Ok(test(Box::new(operand.clone()))))
    }

    supported! {
        allow_extract_custom
        allow_extract_single_quotes
        support_map_literal_syntax
        supports_array_typedef_with_brackets
        supports_bitwise_shift_operators
        supports_comma_separated_trim
        supports_dictionary_syntax
        supports_explain_with_utility_options
        supports_filter_during_aggregation
        supports_from_first_select
        supports_group_by_expr
        supports_left_associative_joins_without_parens
        supports_limit_comma
        supports_named_fn_args_with_assignment_operator
        supports_nested_comments
        supports_numeric_literal_underscores
        supports_order_by_all
        supports_parens_around_table_factor
        supports_projection_trailing_commas
        supports_select_wildcard_except
        supports_select_wildcard_exclude
        supports_select_wildcard_replace
        supports_start_transaction_modifier
        supports_string_escape_constant
        supports_table_versioning
        supports_unicode_string_literal
        supports_window_clause_named_window_reference
        supports_window_function_null_treatment_arg
    }
}

/// The test that the next word asks for, if it is `ISNULL` or `NOTNULL`.
fn null_test(parser: &Parser) -> Option<fn(Box<Expr>) -> Expr> {
    match parser.peek_token_ref() {
        word if is_word(word, "isnull") => Some(Expr::IsNull),
        word if is_word(word, "notnull") => Some(Expr::IsNotNull),
        _ => None,
    }
}

/// Whether it is that word in any case, without quotes.
pub fn is_word(token: &TokenWithSpan, wanted: &str) -> bool {
    matches!(&token.token, Token::Word(word)
        if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
}
