//! The models of several backends, under the names that a client can use.

use super::backend::Backend;
use super::state::Proxy;
use crate::backend::is_same_model;
use crate::config::nearest;

/// A name that leads to a backend.
pub struct Offer {
    pub name: String,
    /// The model's position in that backend's own list.
    pub position: usize,
}

/// `listed` is the backend's own list. A name in it that would lead elsewhere is left out.
pub fn offers(proxy: &Proxy, backend: &Backend, listed: &[String]) -> Vec<Offer> {
    let leads_here = |name: &str| proxy.backend_for(name).config == backend.config;
    let own = listed.iter().enumerate().filter(|(_, name)| leads_here(name));
    let mut offers: Vec<_> = own.map(|(position, name)| Offer { name: name.clone(), position }).collect();
    for entry in &proxy.config.models.entries {
        // A server of one model takes any name for it.
        let is_only_way = entry.backend.is_some() && listed.len() == 1 && !entry.matches(&listed[0]);
        for name in entry.plain_names().filter(|name| leads_here(name)) {
            let sent = proxy.config.models.route(name).sent.filter(|_| entry.overrides.model.is_some());
            let position = sent.and_then(|sent| listed.iter().position(|known| is_same_model(known, &sent)));
            if let Some(position) = position.or(is_only_way.then_some(0))
                && !offers.iter().any(|offer| is_same_model(&offer.name.to_lowercase(), name))
            {
                offers.push(Offer { name: name.into(), position });
            }
        }
    }
    offers
}

/// The names by which clients can ask for this backend's models.
pub fn usable_names(proxy: &Proxy, backend: &Backend, listed: Vec<String>) -> Vec<String> {
    if !proxy.has_several_backends() {
        return listed;
    }
    offers(proxy, backend, &listed).into_iter().map(|offer| offer.name).collect()
}

/// The models that the settings expect of a backend and that it does not list, each with the nearest that it does.
pub fn unlisted<'a>(
    proxy: &'a Proxy,
    backend: &Backend,
    listed: &'a [String],
) -> Vec<(&'a str, Option<&'a String>)> {
    let (config, mut missing) = (&proxy.config, Vec::new());
    let is_listed = |name: &str| listed.iter().any(|known| is_same_model(known, name));
    let is_here = |name: &str| config.backend_for(name) == &backend.config;
    missing.extend(config.models.all.model.as_deref().filter(|name| is_here(name) && !is_listed(name)));
    for entry in &config.models.entries {
        let is_own = entry.backend.as_ref().map(|own| config.own_or_upstream(Some(own)) == &backend.config);
        match entry.overrides.model.as_deref() {
            Some(name) if is_own.unwrap_or_else(|| is_here(name)) && !is_listed(name) => missing.push(name),
            None if is_own == Some(true) && !listed.iter().any(|name| entry.matches(name)) => {
                missing.extend(entry.patterns.iter().map(String::as_str));
            }
            _ => {}
        }
    }
    missing.into_iter().map(|name| (name, nearest(name, listed))).collect()
}
