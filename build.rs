//! Works out the rates of the most used models, so that most runs never load the price table.

#[path = "src/price/listing.rs"]
mod listing;

use std::{
    collections::BTreeMap,
    env, fs,
    path::Path,
    time::{Duration, SystemTime},
};

use genai_prices::Calculator;
use listing::{ANY_DATE, Listing, Usage};

/// Each provider's id in the table, and the prefixes that its models have in bough.
const PROVIDERS: [(&str, &[&str]); 3] = [
    ("openai", &["", "openai/", "openai-responses/"]),
    ("anthropic", &["", "anthropic/"]),
    ("google", &["", "gemini/"]),
];
const TEN_YEARS: Duration = Duration::from_secs(10 * 365 * 86_400);

fn main() {
    println!("cargo::rerun-if-changed=src/price/listing.rs");
    let (now, mut names) = (SystemTime::now(), BTreeMap::new());
    for provider in Calculator::bundled().providers() {
        let Some((_, prefixes)) = PROVIDERS.iter().find(|(id, _)| *id == provider.id()) else { continue };
        for model in provider.models() {
            let listing = Listing { provider: Some(provider.id()), model: model.id(), at: now };
            let tiers = listing.tiers();
            // A price that is due to change has to be looked up on the day.
            if tiers != (Listing { at: now + TEN_YEARS, ..listing }).tiers() {
                continue;
            }
            let entry = format!("&{tiers:?}, {:?}", listing.window());
            let dates = prefixes.iter().flat_map(|prefix| ["", ANY_DATE[0], ANY_DATE[1]].map(|date| (prefix, date)));
            for name in dates.map(|(prefix, date)| format!("{prefix}{}{date}", model.id())) {
                let found = Listing::find(&name, now).and_then(|listing| listing.calculate(&Usage::default()));
                if found.is_some_and(|found| found.provider_id == provider.id() && found.model_id == model.id()) {
                    names.insert(name, entry.clone());
                }
            }
        }
    }
    let entries: String = names.iter().map(|(name, entry)| format!("({name:?}, {entry}),\n")).collect();
    let out = env::var_os("OUT_DIR").expect("cargo sets it");
    fs::write(Path::new(&out).join("rates.rs"), format!("[\n{entries}]")).expect("the build folder is writable");
}
