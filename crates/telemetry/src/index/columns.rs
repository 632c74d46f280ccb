//! Finds the entity and the measure in the titles of a table's columns: `cart` and `cpu` in
//! `cart_cpu`, `cpu_cart`, `cart.cpu` or `cart CPU %`.
//!
//! Such a table is a grid of entities by measures, so the right cut gives two parts that both recur
//! in other titles. Words for measures say which part is which, and settle what the grid does not.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::read::structured::measure_words;

const SEPARATORS: [char; 6] = ['_', '.', ' ', ':', '/', '|'];
/// A longer title is a query or a sentence, and has too many cuts to try.
const LONGEST_TITLE: usize = 200;
/// `10.0.0.1` is an entity, and the `90` of `latency_90` is none.
const SHORTEST_ADDRESS: usize = 7;

/// One way to read a title.
#[derive(Clone, Copy)]
struct Cut<'a> {
    entity: &'a str,
    measure: &'a str,
    /// The title's unit, such as ` (ms)`, which belongs to the measure wherever that stands.
    unit: &'a str,
    entity_first: bool,
    /// It falls on a hyphen, which more often joins the words of one name.
    at_hyphen: bool,
}

/// The entity and the measure of each title that names an entity. Where titles are only entities,
/// the measure is empty. `table` is the name of the table, and `known` are names of services.
pub fn split<'a>(
    titles: &'a BTreeSet<String>,
    table: &str,
    known: &BTreeSet<String>,
) -> BTreeMap<&'a str, (&'a str, String)> {
    let titles: Vec<&str> = titles.iter().map(String::as_str).collect();
    // Where hyphens part entity and measure, they do so in `cart-success_rate` too.
    let is_hyphenated =
        |title: &&&str| title.contains('-') && !title.contains(SEPARATORS) && is_measure(title);
    let uses_hyphens = titles.iter().filter(is_hyphenated).count() * 4 > titles.len();
    let cuts: Vec<Vec<Cut<'a>>> = titles.iter().map(|title| cuts(title, uses_hyphens)).collect();
    let grid = Grid::new(&cuts, known, uses_hyphens);
    let best = |cuts: &[Cut<'a>], entity_first: Option<bool>| {
        let fitting = cuts.iter().filter(|cut| entity_first.is_none_or(|e| e == cut.entity_first));
        fitting.filter(|cut| grid.allows(cut)).max_by_key(|cut| grid.merit(cut)).copied()
    };
    let votes: Vec<Cut<'_>> = cuts.iter().filter_map(|cuts| best(cuts, None)).collect();
    let entity_first = votes.iter().filter(|cut| cut.entity_first).count() * 2 >= votes.len();
    // In one service's own table, an odd title such as `cpu_user` only looks as if it named one.
    let is_grid = votes.len() * 2 > cuts.iter().filter(|cuts| !cuts.is_empty()).count();
    let measured = titles.iter().filter(|title| is_measure(title)).count();
    let is_panel = has_measure(table) && measured * 2 < titles.len();

    let read = |(&title, cuts): (&&'a str, &Vec<Cut<'a>>)| {
        let cut = best(cuts, Some(entity_first))
            .filter(|cut| is_grid || known.contains(cut.entity))
            .filter(|cut| !known.contains(title) && (!is_panel || is_measure(cut.measure)));
        let is_entity = known.contains(title)
            || (is_entity(title) && (is_panel || (measured == 0 && titles.len() > 1)));
        let parts = cut.map(|cut| (cut.entity, format!("{}{}", cut.measure, cut.unit)));
        Some((title, parts.or(is_entity.then(|| (title, String::new())))?))
    };
    titles.iter().zip(&cuts).filter_map(read).collect()
}

fn cuts(title: &str, uses_hyphens: bool) -> Vec<Cut<'_>> {
    let name = title.split(['(', '[', '%']).next().unwrap_or_default().trim_end();
    let unit = &title[name.len()..];
    let is_separator = |c: char| c == '-' || SEPARATORS.contains(&c);
    let at_hyphen = !name.contains(SEPARATORS) || uses_hyphens && name.contains('-');
    let places = name.match_indices(if at_hyphen { &['-'][..] } else { &SEPARATORS });
    let mut sides: Vec<_> = (places.filter(|_| title.len() <= LONGEST_TITLE))
        .map(|(at, _)| {
            (name[..at].trim_matches(is_separator), name[at..].trim_matches(is_separator))
        })
        .filter(|(left, right)| !left.is_empty() && !right.is_empty())
        .collect();
    sides.dedup();
    let both_ways = sides.into_iter().flat_map(|(a, b)| [(a, b, true), (b, a, false)]);
    let cut =
        |(entity, measure, entity_first)| Cut { entity, measure, unit, entity_first, at_hyphen };
    both_ways.map(cut).collect()
}

/// In how many titles each part recurs.
struct Grid<'a> {
    entities: BTreeMap<(&'a str, bool), usize>,
    measures: BTreeMap<(&'a str, bool), usize>,
    known: &'a BTreeSet<String>,
    /// Many titles end in a hyphen and a measure, so the others do too.
    uses_hyphens: bool,
}

impl<'a> Grid<'a> {
    fn new(cuts: &[Vec<Cut<'a>>], known: &'a BTreeSet<String>, uses_hyphens: bool) -> Self {
        let mut grid =
            Self { entities: BTreeMap::new(), measures: BTreeMap::new(), known, uses_hyphens };
        for cut in cuts.iter().flatten() {
            *grid.entities.entry((cut.entity, cut.entity_first)).or_default() += 1;
            *grid.measures.entry((cut.measure, cut.entity_first)).or_default() += 1;
        }
        grid
    }

    fn recurrences(&self, cut: &Cut<'a>) -> (usize, usize) {
        let side = cut.entity_first;
        (self.entities[&(cut.entity, side)], self.measures[&(cut.measure, side)])
    }

    fn allows(&self, cut: &Cut<'a>) -> bool {
        let (entities, measures) = self.recurrences(cut);
        let is_known = self.known.contains(cut.entity);
        let is_measured =
            has_measure(cut.measure) && (cut.entity_first || measures > 1 || is_known);
        let recurs = match cut.at_hyphen {
            true => entities > 1 && measures > 1 && cut.entity_first && self.uses_hyphens,
            false => is_known || (entities > 1 && cut.entity_first),
        };
        (is_known || is_entity(cut.entity)) && (is_measured || recurs)
    }

    /// Earlier criteria outweigh later ones.
    fn merit(&self, cut: &Cut<'a>) -> impl Ord + use<> {
        let (entities, measures) = self.recurrences(cut);
        let at_hyphen = cut.at_hyphen;
        let words =
            |part: &'a str| part.split(move |c| SEPARATORS.contains(&c) || (c == '-' && at_hyphen));
        let mut measure = words(cut.measure);
        let beside_cut = if cut.entity_first { measure.next() } else { measure.next_back() };
        let is_at_measure = beside_cut.is_some_and(has_measure);
        (
            Reverse(words(cut.entity).filter(|word| is_only_measure(word)).count()),
            // Hyphenated names share their words, as `order-service` and `order-db-service` do.
            if self.uses_hyphens {
                (measures * usize::from(entities > 1), entities)
            } else {
                (entities.min(measures), 0)
            },
            is_at_measure && measures > 1,
            self.known.contains(cut.entity),
            entities > 1,
            is_at_measure,
            cut.entity_first,
            cut.entity.len(),
        )
    }
}

fn has_measure(text: &str) -> bool {
    measure_words(text).any(|is_measure| is_measure)
}

fn is_only_measure(text: &str) -> bool {
    has_measure(text) && measure_words(text).all(|is_measure| is_measure)
}

/// It ends in a measure, as `cart-cpu` does and `load-balancer` does not.
fn is_measure(text: &str) -> bool {
    measure_words(text).last() == Some(true)
}

fn is_entity(text: &str) -> bool {
    let is_numbered =
        |word| text.strip_prefix(word).is_some_and(|rest| rest.contains(char::is_numeric));
    match text.contains(char::is_alphabetic) {
        true => !is_only_measure(text) || ["node", "pod", "container"].into_iter().any(is_numbered),
        false => text.len() >= SHORTEST_ADDRESS,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each title is given with its two parts, or alone if it names no entity.
    #[track_caller]
    fn check(table: &str, known: &[&str], expected: &[&str]) {
        let title = |case: &&str| case.split(" = ").next().unwrap().to_owned();
        let (titles, known) =
            (expected.iter().map(title).collect(), known.iter().map(title).collect());
        let split = split(&titles, table, &known);
        let found = expected.iter().map(title).map(|title| match split.get(&*title) {
            Some((entity, measure)) => format!("{title} = {entity}, {measure}"),
            None => title,
        });
        assert_eq!(found.collect::<Vec<_>>(), expected);
    }

    #[test]
    fn the_entity_may_stand_first_or_last_with_any_separator() {
        for titles in [
            &["cart_cpu = cart, cpu", "db_memory = db, memory"][..],
            &[
                "cpu_cart = cart, cpu",
                "cpu_user = user, cpu",
                "mem_usage_user = user, mem_usage",
                "mem_usage_cart = cart, mem_usage",
            ],
            &["cart.cpu.usage = cart, cpu.usage", "10.0.0.1.cpu.usage = 10.0.0.1, cpu.usage"],
            &["cart CPU % = cart, CPU %", "order db - latency (ms) = order db, latency (ms)"],
            &["web-ui-cpu = web-ui, cpu", "web-ui-latency-90 = web-ui, latency-90"],
            &[
                "i-0a1 CPUUtilization = i-0a1, CPUUtilization",
                "node-1 NetworkIn = node-1, NetworkIn",
            ],
        ] {
            check("export", &[], titles);
        }
    }

    #[test]
    fn a_name_of_several_words_stays_whole() {
        check(
            "export",
            &[],
            &[
                "front-end_latency-90 = front-end, latency-90",
                "load-balancer_cpu = load-balancer, cpu",
                "order_cpu = order, cpu",
                "order_db_cpu = order_db, cpu",
                "order_db_error_rate = order_db, error_rate",
                "order_error_rate = order, error_rate",
                "order_mesh-request-total = order, mesh-request-total",
                "rate_limiter_cpu = rate_limiter, cpu",
            ],
        );
    }

    #[test]
    fn a_hyphen_parts_every_title_of_a_table_that_uses_hyphens() {
        let entities = ["pay-service", "pay-old-service", "edge-1"];
        let measures = ["cpu", "mem", "cpu_steal", "p99latency", "tcp_resets"];
        let titles: Vec<_> =
            entities.iter().flat_map(|e| measures.map(|m| format!("{e}-{m} = {e}, {m}"))).collect();
        check("export", &[], &titles.iter().map(String::as_str).collect::<Vec<_>>());
    }

    #[test]
    fn the_grid_or_a_known_service_stands_in_for_unknown_words() {
        check(
            "export",
            &[],
            &[
                "a_shop_baskets = a_shop, baskets",
                "a_shop_refunds = a_shop, refunds",
                "b_shop_baskets = b_shop, baskets",
                "b_shop_refunds = b_shop, refunds",
                "till_baskets = till, baskets",
                "till_refunds = till, refunds",
            ],
        );
        check("export", &["cart"], &["cart_baskets = cart, baskets", "cpu", "mem_free"]);
    }

    #[test]
    fn the_titles_of_one_services_table_name_no_entity() {
        check(
            "cart",
            &[],
            &["cpu_user", "cpu_system", "cpu_idle", "http_requests_total", "latency_90", "mem"],
        );
    }

    #[test]
    fn the_titles_of_a_panel_are_only_entities() {
        check(
            "CPU usage",
            &[],
            &[
                "cart-api = cart-api, ",
                "cart_db = cart_db, ",
                "cart_ui = cart_ui, ",
                "load-balancer = load-balancer, ",
            ],
        );
        check("export", &[], &["cart = cart, ", "order-db = order-db, "]);
    }
}
