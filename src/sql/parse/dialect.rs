//! The grammar: sqlparser's generic one, with time travel and DuckDB's operators, less the clauses that
//! nothing plans.
//!
//! `derive_dialect!` overrides only methods that give a constant. It cannot carry our precedence,
//! our [expressions](super::expressions) or the letters of a name.

use std::any::TypeId;

use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::dialect::{self, GenericDialect, Precedence};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::expressions::{self, ARROW, COMPARISON, OTHER_OPERATOR, POWER, TIME_ZONE};
use super::nodes::is_word;
use crate::sql::session::Dialect;

#[derive(Clone, Copy, Debug)]
pub struct Grammar {
    pub dialect: Dialect,
    /// Whether it takes the [forms](super::forms) that are DuckDB's alone. They would change what some
    /// text means under `datafusion`, so there they are only a second try.
    pub has_all_forms: bool,
}

/// For names, tokens and our own templates, which every grammar reads alike.
pub const PLAIN: Grammar = Grammar { dialect: Dialect::DataFusion, has_all_forms: false };

macro_rules! supported {
    ($($feature:ident)+) => { $(fn $feature(&self) -> bool { true })+ };
}

impl dialect::Dialect for Grammar {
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
        use Token::*;
        let (next, is_duckdb) = (parser.peek_token_ref(), self.dialect == Dialect::DuckDb);
        Some(Ok(match next.token {
            Caret => POWER,
            Arrow => ARROW,
            CaretAt => OTHER_OPERATOR,
            _ if is_word(next, "isnull") || is_word(next, "notnull") => {
                self.prec_value(Precedence::Is)
            }
            // The parser would read `1 << 2 & 4` as `1 << (2 & 4)`, which no language does.
            Ampersand if !is_duckdb => self.prec_value(Precedence::Caret),
            _ if !is_duckdb => return None,
            LongArrow => ARROW,
            Eq | DoubleEq | Neq | Lt | LtEq | Gt | GtEq => COMPARISON,
            Ampersand | StringConcat | ShiftLeft | ShiftRight | Spaceship => OTHER_OPERATOR,
            Tilde | DoubleTilde | DoubleTildeAsterisk | ExclamationMarkTilde => OTHER_OPERATOR,
            ExclamationMarkDoubleTilde | ExclamationMarkDoubleTildeAsterisk => OTHER_OPERATOR,
            _ if is_word(next, "at") && is_word(parser.peek_nth_token_ref(1), "time") => TIME_ZONE,
            _ => return None,
        }))
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        expressions::prefix(self.dialect, self.has_all_forms, parser).transpose()
    }

    fn parse_infix(
        &self,
        parser: &mut Parser,
        operand: &Expr,
        _: u8,
    ) -> Option<Result<Expr, ParserError>> {
        expressions::infix(parser, operand).transpose()
    }

    fn supports_trailing_commas(&self) -> bool {
        self.has_all_forms
    }

    fn supports_prewhere(&self) -> bool {
        self.has_all_forms
    }

    fn supports_struct_literal(&self) -> bool {
        self.has_all_forms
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
        supports_select_expr_star
        supports_select_wildcard_except
        supports_select_wildcard_exclude
        supports_select_wildcard_rename
        supports_select_wildcard_replace
        supports_start_transaction_modifier
        supports_string_escape_constant
        supports_table_versioning
        supports_unicode_string_literal
        supports_window_clause_named_window_reference
        supports_window_function_null_treatment_arg
    }
}
