//! What tokens cost, from the table in genai-prices.

use std::sync::{Arc, LazyLock};

use genai_prices::{Calculator, PriceRequest, UsageKey};
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use crate::event::{Price, Usage};

const MILLION: f64 = 1e6;

/// A model's prices, in a form that takes a few multiplications to apply.
#[derive(Clone, Debug, PartialEq)]
pub struct Rates {
    /// Each applies to prompts of at least `from` tokens. Empty if the table lists the model without a price.
    tiers: Vec<Tier>,
    window: Option<u64>,
}

/// US dollars per million tokens, and per request.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Tier {
    from: u64,
    input: f64,
    output: f64,
    cache_read: f64,
    cache_write: f64,
    request: f64,
}

/// Loads the table, so that no later call has to wait for it.
pub fn load() {
    _ = Calculator::bundled();
}

/// Takes `provider/model` or a bare model name. The first call loads the table.
pub fn lookup(model: &str) -> Option<Arc<Rates>> {
    static KNOWN: LazyLock<RwLock<FxHashMap<String, Option<Arc<Rates>>>>> = LazyLock::new(RwLock::default);
    if let Some(rates) = KNOWN.read().get(model) {
        return rates.clone();
    }
    let rates = Listing::find(model).map(|listing| Arc::new(listing.rates()));
    KNOWN.write().insert(model.to_owned(), rates.clone());
    rates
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

/// A model that the table knows. The table shows no rates, so they are worked out from what sample requests cost.
struct Listing<'a> {
    provider: Option<&'a str>,
    model: &'a str,
}

impl<'a> Listing<'a> {
    const LONGEST_PROMPT: u64 = 1 << 24;

    fn find(name: &'a str) -> Option<Self> {
        let listed = name.split_once('/').map(|(provider, model)| Self {
            provider: Some(provider.strip_suffix("-responses").unwrap_or(provider)),
            model,
        });
        // A gateway that the table does not know is taken to charge the maker's price.
        let bare = Self { provider: None, model: name.rsplit('/').next()? };
        listed.into_iter().chain([bare]).find(|listing| listing.calculate(&Usage::default()).is_some())
    }

    fn calculate(&self, usage: &Usage) -> Option<genai_prices::PriceCalculation> {
        let mut tokens = genai_prices::Usage::new();
        tokens.insert(UsageKey::INPUT_TOKENS, usage.input as f64);
        tokens.insert(UsageKey::OUTPUT_TOKENS, usage.output as f64);
        tokens.insert(UsageKey::CACHE_READ_TOKENS, usage.cache_read as f64);
        tokens.insert(UsageKey::CACHE_WRITE_TOKENS, usage.cache_write as f64);
        let mut request = PriceRequest::new(self.model, &tokens);
        request.provider_id = self.provider;
        Calculator::bundled().calculate(&request).ok()
    }

    fn rates(&self) -> Rates {
        let mut tiers = Vec::from_iter(self.tier(1).map(|tier| Tier { from: 0, ..tier }));
        while let Some(next) = tiers.last().and_then(|last| self.tier_after(last)) {
            tiers.push(next);
        }
        Rates { tiers, window: self.window() }
    }

    /// The rates for a prompt of this size.
    fn tier(&self, input: u64) -> Option<Tier> {
        let cost = |usage| self.calculate(&usage).map(|cost| cost.total_price);
        let per_million = |dollars: f64, tokens: u64| (dollars / tokens as f64 * MILLION * 1e6).round() / 1e6;
        let prompt = Usage { input, ..Usage::default() };
        let (request, fresh) = (cost(Usage::default())?, cost(prompt)?);
        Some(Tier {
            from: input,
            input: per_million(fresh - request, input),
            output: per_million(cost(Usage { output: 1000, ..prompt })? - fresh, 1000),
            cache_read: per_million(cost(Usage { cache_read: input, ..prompt })? - request, input),
            cache_write: per_million(cost(Usage { cache_write: input, ..prompt })? - request, input),
            request,
        })
    }

    /// Bisects for the smallest prompt that has other rates.
    fn tier_after(&self, last: &Tier) -> Option<Tier> {
        let other = |input| self.tier(input).filter(|tier| Tier { from: last.from, ..*tier } != *last);
        let (mut same, mut next) = (last.from.max(1), other(Self::LONGEST_PROMPT)?);
        while next.from - same > 1 {
            let middle = same.midpoint(next.from);
            match other(middle) {
                Some(tier) => next = tier,
                None => same = middle,
            }
        }
        Some(next)
    }

    fn window(&self) -> Option<u64> {
        let found = self.calculate(&Usage::default())?;
        let (own, others): (Vec<_>, _) = Calculator::bundled().providers().partition(|it| it.id() == found.provider_id);
        let models = own.into_iter().chain(others).flat_map(|provider| provider.models());
        models.filter(|model| model.id() == found.model_id).find_map(|model| model.context_window())
    }
}

#[cfg(test)]
mod tests {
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

    #[test]
    fn rates_give_what_the_table_gives() {
        let models =
            Calculator::bundled().providers().filter(|it| ["openai", "anthropic", "google"].contains(&it.id()));
        let listings =
            models.flat_map(|it| it.models().map(move |model| Listing { provider: Some(it.id()), model: model.id() }));
        let mut tiered = 0;
        for listing in listings {
            let rates = listing.rates();
            tiered += usize::from(rates.tiers.len() > 1);
            for input in [1234, 200_000, 200_001, 900_000] {
                let usage = Usage { input, output: 777, cache_read: 500, cache_write: 300, reasoning: 0 };
                let Some(cost) = rates.cost(&usage) else { continue };
                let listed = listing.calculate(&usage).unwrap().total_price;
                assert!((cost - listed).abs() < 1e-6, "{}: {cost} and {listed}", listing.model);
            }
        }
        assert!(tiered > 0);
    }
}
