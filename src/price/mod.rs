//! What tokens cost, from the table in genai-prices.

mod listing;

use std::{
    sync::{Arc, LazyLock},
    time::SystemTime,
};

use listing::{ANY_DATE, Listing, MILLION, Tier};
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use crate::event::{Price, Usage};

/// The big three's models by name, worked out by the build script, since loading the table takes 30 ms and 20 MB.
static COMMON: &[(&str, &[Tier], Option<u64>)] = &include!(concat!(env!("OUT_DIR"), "/rates.rs"));

/// A model's prices, in a form that takes a few multiplications to apply.
#[derive(Clone, Debug, PartialEq)]
pub struct Rates {
    /// Each applies to prompts of at least `from` tokens. Empty if the table lists the model without a price.
    tiers: Vec<Tier>,
    window: Option<u64>,
}

/// Takes `provider/model` or a bare model name.
pub fn lookup(model: &str) -> Option<Arc<Rates>> {
    static KNOWN: LazyLock<RwLock<FxHashMap<String, Option<Arc<Rates>>>>> = LazyLock::new(RwLock::default);
    if let Some(rates) = KNOWN.read().get(model) {
        return rates.clone();
    }
    let rates = common(model).or_else(|| listed(model)).map(Arc::new);
    KNOWN.write().insert(model.to_owned(), rates.clone());
    rates
}

fn common(model: &str) -> Option<Rates> {
    let undated = |any: &&str| {
        let (stem, date) = model.split_at_checked(model.len().checked_sub(any.len())?)?;
        let is_alike = |(a, b): (u8, u8)| a == b || (a.is_ascii_digit() && b.is_ascii_digit());
        (date.starts_with("-20") && date.bytes().zip(any.bytes()).all(is_alike)).then(|| format!("{stem}{any}"))
    };
    let find = |name: &str| COMMON.binary_search_by_key(&name, |entry| entry.0).ok();
    let (_, tiers, window) = COMMON[find(model).or_else(|| find(&ANY_DATE.iter().find_map(undated)?))?];
    Some(Rates { tiers: tiers.to_vec(), window })
}

fn listed(model: &str) -> Option<Rates> {
    Listing::find(model, SystemTime::now()).map(|listing| Rates { tiers: listing.tiers(), window: listing.window() })
}

impl Rates {
    /// Rates in US dollars per million tokens. Cached tokens cost as much as others unless they have a price.
    pub fn flat(price: Price, cache_read: Option<f64>, cache_write: Option<f64>) -> Self {
        let Price { input, output } = price;
        let (cache_read, cache_write) = (cache_read.unwrap_or(input), cache_write.unwrap_or(input));
        Self { tiers: vec![Tier { input, output, cache_read, cache_write, ..Tier::default() }], window: None }
    }

    /// In US dollars.
    pub fn cost(&self, usage: &Usage) -> Option<f64> {
        let tier = self.tiers.iter().rfind(|tier| tier.from <= usage.input)?;
        let fresh = usage.input.saturating_sub(usage.cache_read).saturating_sub(usage.cache_write);
        let tokens = fresh as f64 * tier.input
            + usage.cache_read as f64 * tier.cache_read
            + usage.cache_write as f64 * tier.cache_write
            + usage.output as f64 * tier.output;
        Some(tokens / MILLION + tier.request)
    }

    pub fn price(&self) -> Option<Price> {
        self.tiers.first().map(|tier| Price { input: tier.input, output: tier.output })
    }

    pub fn window(&self) -> Option<u64> {
        self.window
    }
}

#[cfg(test)]
mod tests {
    use genai_prices::Calculator;

    use super::*;

    #[test]
    fn names_are_found_with_and_without_a_provider() {
        for name in ["gpt-4o-mini", "openai/gpt-4o-mini", "openai-responses/gpt-4o-mini", "gateway/gpt-4o-mini"] {
            let rates = lookup(name).unwrap();
            assert_eq!((rates.price(), rates.window()), (Some(Price { input: 0.15, output: 0.6 }), Some(128_000)));
        }
        assert!(lookup("gemini/gemini-2.5-flash").is_some() && lookup("openrouter/openai/gpt-4o-mini").is_some());
        assert_eq!(lookup("openai/no-such-model"), None);
    }

    fn big_three() -> impl Iterator<Item = &'static str> {
        let providers =
            Calculator::bundled().providers().filter(|it| ["openai", "anthropic", "google"].contains(&it.id()));
        providers.flat_map(|provider| provider.models().map(|model| model.id()))
    }

    #[test]
    fn rates_give_what_the_table_gives() {
        let mut tiered = 0;
        for (listing, rates) in big_three().filter_map(|name| Listing::find(name, SystemTime::now()).zip(lookup(name)))
        {
            tiered += usize::from(rates.tiers.len() > 1);
            for input in [1234, 200_000, 200_001, 900_000] {
                let (output, cache_read, cache_write) = (777, 500, 300);
                let Some(cost) = rates.cost(&Usage { input, output, cache_read, cache_write, reasoning: 0 }) else {
                    continue;
                };
                let listed =
                    listing.calculate(&listing::Usage { input, output, cache_read, cache_write }).unwrap().total_price;
                assert!((cost - listed).abs() < 1e-6, "{}: {cost} and {listed}", listing.model);
            }
        }
        assert!(tiered > 0);
    }

    #[test]
    fn dated_names_are_worked_out_ahead_and_agree_with_the_table() {
        for name in
            ["claude-sonnet-4-5-20250929", "openai/gpt-4o-mini-2024-07-18", "gpt-4o-2024-05-13", "gpt-4o-2024-08-06"]
        {
            assert_eq!(lookup(name).as_deref(), listed(name).as_ref(), "{name}");
        }
        assert!(common("claude-sonnet-4-5-20250929").is_some() && common("openai/gpt-4o-mini").is_some());
    }
}
