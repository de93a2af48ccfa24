//! Rearranges the tokens of DuckDB's clauses into those that sqlparser knows.
//!
//! | Written | Parsed |
//! |---|---|
//! | `FROM t WHERE a` | `SELECT * FROM t WHERE a` |
//! | `PIVOT t ON a USING f` | `SELECT * FROM t PREWHERE "pivot clause" ON a USING f` |
//! | `SUMMARIZE t` | `SELECT * FROM "summarize table"(t)` |
//! | `FROM t WHERE a USING SAMPLE 5%` | `FROM t TABLESAMPLE (5 PERCENT) WHERE a` |
//! | `ASOF LEFT JOIN` | `GLOBAL LEFT JOIN`, a word that is no keyword of DuckDB's |
//! | `sum(x) FILTER (a)` | `sum(x) FILTER (WHERE a)` |
//! | `SELECT n: a + 1 FROM o: t` | `SELECT a + 1 AS n FROM t AS o` |
//! | `* LIKE 'a%'`; `f(*COLUMNS(*))` | `COLUMNS(c -> c LIKE 'a%')`; `f(unpack(COLUMNS(*)))` |
//! | `OVER (... EXCLUDE GROUP)` | `OVER (...) COLLATE "exclude group"` |
//! | `w AS MATERIALIZED (...)` | `w AS (...)` |
//! | `x::STRUCT(a INT)` | `x::STRUCT<a INT>` |

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::nodes::{
    DESCRIBE, EXCLUDE_GROUP, EXCLUDE_ROW, PIVOT, PIVOT_GROUPS, SHOW_ALL_TABLES, SHOW_TABLES,
    SUMMARIZE, UNPIVOT, is_word,
};
use crate::error::{Result, bail};
use crate::sql::session::Dialect;

/// sqlparser's keywords that are plain names in DuckDB's queries.
const NAMES: &str = "cluster connect connect_by_root convert distribute div format global match match_condition \
    match_recognize member minus open output prewhere regexp rlike safe_cast sample settings sort start straight_join top \
    user view xor";
/// These too, unless a bracket follows.
const NAMES_BUT_FOR_CALLS: &str = "ceil exists extract floor overlay substr substring trim values";
const QUERY_STARTS: &str = "select from with pivot unpivot summarize describe";
const SET_OPERATORS: &str = "union except intersect";
const AFTER_FROM: &str = "where group having window qualify order limit offset";

/// A token, or a bracket with all that it holds.
#[derive(Clone)]
struct Node {
    first: TokenWithSpan,
    inside: Vec<Node>,
    closer: Option<TokenWithSpan>,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Statement(Dialect),
    Bracket,
    Cast,
    Type,
}

/// Their brackets must not nest too deeply.
pub fn rearrange(tokens: Vec<TokenWithSpan>, dialect: Dialect) -> Result<Vec<TokenWithSpan>> {
    let (mut nodes, mut rest, mut flat) = (Vec::new(), tokens.into_iter(), Vec::new());
    while let Some(stray) = gather(&mut rest, &mut nodes) {
        nodes.push(Node::of(stray));
    }
    flatten(level(nodes, Place::Statement(dialect))?, &mut flat);
    Ok(flat)
}

/// Takes nodes up to a closing bracket, which it returns.
fn gather(
    tokens: &mut dyn Iterator<Item = TokenWithSpan>,
    nodes: &mut Vec<Node>,
) -> Option<TokenWithSpan> {
    while let Some(token) = tokens.next() {
        let mut node = Node::of(token);
        match node.first.token {
            Token::RParen | Token::RBracket | Token::RBrace => return Some(node.first),
            Token::LParen | Token::LBracket | Token::LBrace => {
                node.closer = gather(tokens, &mut node.inside)
            }
            _ => {}
        }
        nodes.push(node);
    }
    None
}

fn flatten(nodes: Vec<Node>, tokens: &mut Vec<TokenWithSpan>) {
    for Node { first, inside, closer } in nodes {
        tokens.push(first);
        flatten(inside, tokens);
        tokens.extend(closer);
    }
}

impl Node {
    fn of(first: TokenWithSpan) -> Self {
        Self { first, inside: Vec::new(), closer: None }
    }

    fn token(token: Token) -> Self {
        Self::of(TokenWithSpan::wrap(token))
    }

    fn keyword(word: &str) -> Self {
        Self::token(Token::make_keyword(word))
    }

    fn marker(name: &str) -> Self {
        Self::token(Token::make_word(name, Some('"')))
    }

    fn bracket(inside: Vec<Self>) -> Self {
        Self {
            inside,
            closer: Some(TokenWithSpan::wrap(Token::RParen)),
            ..Self::token(Token::LParen)
        }
    }

    /// Whether it is one of the words, which spaces part.
    fn is(&self, words: &str) -> bool {
        matches!(self.first.token, Token::Word(_))
            && words.split(' ').any(|word| is_word(&self.first, word))
    }

    fn is_bracket(&self) -> bool {
        self.first.token == Token::LParen
    }
}

fn select_all_from() -> [Node; 3] {
    [Node::keyword("SELECT"), Node::token(Token::Mul), Node::keyword("FROM")]
}

fn level(mut nodes: Vec<Node>, place: Place) -> Result<Vec<Node>> {
    let mut exclusions = Vec::new();
    for at in 0..nodes.len() {
        let (before, rest) = nodes.split_at_mut(at);
        let (after, own) = (
            rest.get(1).map(|next| (next.is_bracket(), next.is("by"))).unwrap_or_default(),
            &mut rest[0],
        );
        let starts_type = |node: &Node| {
            node.first.token == Token::DoubleColon || (place == Place::Cast && node.is("as"))
        };
        let is_name = before.last().is_some_and(|last| last.first.token == Token::Period)
            || own.is(NAMES)
            || (own.is(NAMES_BUT_FOR_CALLS) && !after.0)
            || (own.is("struct")
                && place != Place::Type
                && !before.last().is_some_and(starts_type))
            || (own.is("exclude")
                && !after.0
                && before.last().is_none_or(|last| last.first.token != Token::Mul))
            || (own.is("partition") && !after.1)
            || (own.is("explain set") && at > 0);
        if let (Token::Word(word), true) =
            (&mut own.first.token, is_name && !before.last().is_some_and(|last| last.is("explain")))
        {
            word.keyword = Keyword::NoKeyword;
        }
        let inner = match &*before {
            [.., name] if name.is("cast try_cast") => Place::Cast,
            [.., earlier, name]
                if name.is("struct map") && (place == Place::Type || starts_type(earlier)) =>
            {
                Place::Type
            }
            _ => Place::Bracket,
        };
        if !own.inside.is_empty()
            && !before
                .last()
                .is_some_and(|last| last.is("explain") && !own.inside[0].is(QUERY_STARTS))
        {
            own.inside = level(std::mem::take(&mut own.inside), inner)?;
        }
        match before.last() {
            Some(name) if name.is("struct") && inner == Place::Type && own.is_bracket() => {
                own.first.token = Token::Lt;
                own.closer.iter_mut().for_each(|closer| closer.token = Token::Gt);
            }
            Some(name)
                if name.is("filter")
                    && at > 1
                    && before[at - 2].is_bracket()
                    && own.inside.first().is_some_and(|first| !first.is("where")) =>
            {
                own.inside.insert(0, Node::keyword("WHERE"))
            }
            Some(name) if name.is("over") && own.is_bracket() => {
                exclusions.extend(take_exclusion(&mut own.inside).map(|own| (at, own)))
            }
            Some(name) if name.is("pivot") && at > 1 => list_groups_with_totals(&mut own.inside),
            _ => {}
        }
    }
    for (at, name) in exclusions.into_iter().rev() {
        nodes.splice(at + 1..at + 1, [Node::keyword("COLLATE"), Node::marker(name)]);
    }
    let (is_statement, mut nodes) = (matches!(place, Place::Statement(_)), with_plain_stars(nodes));
    if let [show, all @ .., tables] = nodes.as_slice()
        && !is_statement
        && show.is("show")
        && tables.is("tables")
        && all.iter().all(|own| own.is("all"))
    {
        let name = Node::marker(if all.is_empty() { SHOW_TABLES } else { SHOW_ALL_TABLES });
        return Ok(select_all_from()
            .into_iter()
            .chain([name, Node::bracket(Vec::new())])
            .collect());
    }
    if !nodes.first().is_some_and(|first| {
        first.is(QUERY_STARTS) || first.is_bracket() || (is_statement && first.is("explain"))
    }) {
        return Ok(nodes);
    }
    if place != Place::Statement(Dialect::DataFusion) && nodes[0].is("describe")
        || nodes[0].is("summarize")
    {
        return Ok(as_table_function(nodes));
    }
    drop_materialized(&mut nodes);
    move_leading_aliases(&mut nodes);
    let mut rearranged = Vec::with_capacity(nodes.len());
    for side in nodes.split_inclusive(|own| own.is(SET_OPERATORS)) {
        rearranged.extend(with_sample(with_select(side.to_vec())?)?);
    }
    mark_asof_joins(&mut rearranged);
    Ok(rearranged)
}

fn with_plain_stars(mut nodes: Vec<Node>) -> Vec<Node> {
    use Token::{
        DoubleTilde, DoubleTildeAsterisk, ExclamationMarkDoubleTilde,
        ExclamationMarkDoubleTildeAsterisk,
    };
    let is_like = |own: &Node| {
        matches!(
            own.first.token,
            DoubleTilde
                | DoubleTildeAsterisk
                | ExclamationMarkDoubleTilde
                | ExclamationMarkDoubleTildeAsterisk
        )
    };
    for at in (0..nodes.len()).rev() {
        let starts_item = at == 0
            || nodes[at - 1].first.token == Token::Comma
            || nodes[at - 1].is("select distinct");
        let length = match &nodes[at..] {
            [star, ..] if star.first.token != Token::Mul || !starts_item => continue,
            [_, columns, all, ..] if columns.is("columns") && all.is_bracket() => {
                let call = nodes.drain(at..at + 3).skip(1).collect();
                nodes.splice(at..at, [Node::keyword("unpack"), Node::bracket(call)]);
                continue;
            }
            [_, test, _, ..] if test.is("like ilike glob") => 3,
            // As a view stores them.
            [_, first, second, _] if is_like(first) && second.first.token == Token::Tilde => 4,
            [_, test, _] if is_like(test) => 3,
            [_, first, second, _, ..] if first.is("not") && second.is("like ilike") => 4,
            [_, first, second, _, ..] if first.is("similar") && second.is("to") => {
                let pattern = nodes.drain(at..at + 4).skip(3).collect();
                nodes.splice(at..at, [Node::keyword("COLUMNS"), Node::bracket(pattern)]);
                continue;
            }
            _ => continue,
        };
        let name = || Node::marker("column name");
        let test = nodes.drain(at..at + length).skip(1);
        let lambda = [name(), Node::token(Token::Arrow), name()].into_iter().chain(test).collect();
        nodes.splice(at..at, [Node::keyword("COLUMNS"), Node::bracket(lambda)]);
    }
    nodes
}

/// Takes `EXCLUDE ...` off the end of a window. Returns its marker, if it excludes anything.
fn take_exclusion(window: &mut Vec<Node>) -> Option<&'static str> {
    let (length, marker) = match window.as_slice() {
        [.., a, b, c] if a.is("exclude") && b.is("current") && c.is("row") => {
            (3, Some(EXCLUDE_ROW))
        }
        [.., a, b, c] if a.is("exclude") && b.is("no") && c.is("others") => (3, None),
        [.., a, b] if a.is("exclude") && b.is("group") => (2, Some(EXCLUDE_GROUP)),
        _ => return None,
    };
    window.truncate(window.len() - length);
    marker
}

/// The resolver decides by itself which queries must run once.
fn drop_materialized(nodes: &mut Vec<Node>) {
    for at in (1..nodes.len()).rev() {
        if nodes.get(at).is_some_and(|own| own.is("materialized"))
            && nodes.get(at + 1).is_some_and(Node::is_bracket)
        {
            let first = at - usize::from(at > 1 && nodes[at - 1].is("not"));
            if nodes[first - 1].is("as") {
                nodes.drain(first..=at);
            }
        }
    }
}

fn move_leading_aliases(nodes: &mut [Node]) {
    const JOINS: &str =
        "join inner left right full cross natural asof semi anti on using at tablesample";
    let mut in_from = false;
    for at in 1..nodes.len().saturating_sub(2) {
        let before = &nodes[at - 1];
        in_from = before.is("from") || (in_from && !before.is("select"));
        let starts_item =
            before.is("select distinct from join") || before.first.token == Token::Comma;
        if !starts_item || nodes[at + 1].first.token != Token::Colon {
            continue;
        }
        let ends_item = |pair: &[Node]| {
            let next = &pair[1];
            matches!(next.first.token, Token::Comma | Token::SemiColon)
                || (next.is("from select") && !pair[0].is("distinct"))
                || (next.is(AFTER_FROM) && !pair[0].is("within"))
                || next.is(SET_OPERATORS)
                || (in_from && next.is(JOINS))
        };
        let rest = &nodes[at + 2..];
        let end = at + 2 + rest.windows(2).position(ends_item).map_or(rest.len(), |last| last + 1);
        nodes[at + 1] = Node::keyword("AS");
        nodes.swap(at, at + 1);
        nodes[at..end].rotate_left(2);
    }
}

fn as_table_function(mut nodes: Vec<Node>) -> Vec<Node> {
    let name = if nodes.remove(0).is("describe") { DESCRIBE } else { SUMMARIZE };
    nodes.retain(|own| own.first.token != Token::SemiColon);
    if nodes.first().is_some_and(|first| first.is("table")) {
        nodes.remove(0);
    }
    if nodes.first().is_some_and(|first| first.is(QUERY_STARTS)) {
        nodes = vec![Node::bracket(with_select(nodes.clone()).unwrap_or(nodes))];
    }
    select_all_from().into_iter().chain([Node::marker(name), Node::bracket(nodes)]).collect()
}

/// For one side of a set operation, which may start with `WITH`.
fn with_select(mut side: Vec<Node>) -> Result<Vec<Node>> {
    let Some(start) = side.iter().position(|own| own.is("select from pivot unpivot")) else {
        return Ok(side);
    };
    let follows_operand = start > 0 && side[start - 1].is("distinct") && start > 1;
    if side[start].is("select")
        || follows_operand
        || (side[start].is("from") && side[start..].iter().any(|own| own.is("select")))
    {
        return Ok(side);
    }
    let first = side.splice(start..=start, select_all_from()).next();
    if let Some(first) = first.filter(|own| !own.is("from")) {
        let Some(end) = side[start..].iter().position(|own| own.is("on using group")) else {
            bail!(Invalid, "write PIVOT table ON column USING total, or UNPIVOT table ON columns");
        };
        let marker = Node::marker(if first.is("pivot") { PIVOT } else { UNPIVOT });
        side.splice(start + end..start + end, [Node::keyword("PREWHERE"), marker]);
    }
    Ok(side)
}

/// In `t PIVOT (f FOR a IN (...) GROUP BY b)`, the keys become a call before `f`.
fn list_groups_with_totals(clause: &mut Vec<Node>) {
    if let Some(at) =
        clause.iter().position(|own| own.is("group")).filter(|at| at + 2 < clause.len())
    {
        let keys = clause.split_off(at).split_off(2);
        clause.splice(
            ..0,
            [Node::marker(PIVOT_GROUPS), Node::bracket(keys), Node::token(Token::Comma)],
        );
    }
}

fn mark_asof_joins(nodes: &mut [Node]) {
    for at in 1..nodes.len() {
        let has_own_condition = nodes[at..].iter().take(8).any(|own| own.is("match_condition"));
        if nodes[at - 1].is("asof") && nodes[at].is("join left inner") && !has_own_condition {
            nodes[at - 1] = Node::keyword("GLOBAL");
        }
    }
}

/// Writes each sample as `TABLESAMPLE (10 PERCENT) REPEATABLE (1)`, right after its table.
fn with_sample(side: Vec<Node>) -> Result<Vec<Node>> {
    let (mut done, mut rest) =
        (Vec::<Node>::with_capacity(side.len()), side.into_iter().peekable());
    while let Some(node) = rest.next() {
        let is_of_query = node.is("using") && rest.next_if(|next| next.is("sample")).is_some();
        if !is_of_query && !node.is("tablesample") {
            done.push(node);
            continue;
        }
        // The method is passed over: `reservoir(10 ROWS)`, `10% (bernoulli, 1)` and `10` are all taken.
        let is_part = |own: &Node| {
            own.is_bracket()
                || own.is("system bernoulli reservoir percent rows repeatable")
                || matches!(own.first.token, Token::Number(..) | Token::Mod)
        };
        let mut parts = Vec::new();
        flatten(std::iter::from_fn(|| rest.next_if(is_part)).collect(), &mut parts);
        let is_share = parts.iter().any(|own| own.token == Token::Mod || is_word(own, "percent"));
        let mut numbers =
            parts.into_iter().filter(|own| matches!(own.token, Token::Number(..))).map(Node::of);
        let Some(size) = numbers.next() else {
            bail!(Invalid, "a sample needs a size, such as 10% or 100 ROWS")
        };
        let size =
            Node::bracket(vec![size, Node::keyword(if is_share { "PERCENT" } else { "ROWS" })]);
        let seed = numbers
            .next()
            .into_iter()
            .flat_map(|seed| [Node::keyword("REPEATABLE"), Node::bracket(vec![seed])]);
        let from = done.iter().position(|own| own.is("from")).unwrap_or_default();
        let end = done[from..]
            .iter()
            .position(|own| own.is(AFTER_FROM) || own.is("select"))
            .filter(|_| is_of_query)
            .map_or(done.len(), |at| from + at);
        if is_of_query
            && done[from..end].iter().any(|own| own.is("join") || own.first.token == Token::Comma)
        {
            bail!(Unsupported, "USING SAMPLE takes one table; put the join in a subquery");
        }
        done.splice(end..end, [Node::keyword("TABLESAMPLE"), size].into_iter().chain(seed));
    }
    Ok(done)
}
