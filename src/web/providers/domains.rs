//! The two ways to tell a provider which domains to search.

use serde_json::Value;

use crate::web::address::parse_url;
use crate::web::page::Query;

/// Adds the domain filters to a request body, under the provider's names for them.
pub fn with_domains(mut body: Value, query: &Query, keys: [&str; 2]) -> Value {
    for (key, domains) in keys.into_iter().zip([&query.domains.allowed, &query.domains.blocked]) {
        if !domains.is_empty() {
            body[key] = domains.clone().into();
        }
    }
    body
}

/// The query with `site:` operators, for a provider that has no field for domains.
pub fn with_sites(query: &Query) -> String {
    let site = |domain: &String| Some(format!("site:{}", parse_url(domain).ok()?.domain()?));
    let sites: Vec<_> = query.domains.allowed.iter().filter_map(site).collect();
    if (1..=5).contains(&sites.len()) {
        format!("{} {}", query.text, sites.join(" OR "))
    } else {
        query.text.to_owned()
    }
}
