//! Web search and page reading, through a provider or the built-in reader.

mod address;
mod api;
mod blocking;
mod budget;
mod error;
mod html;
mod http;
mod page;
mod providers;
mod reader;
mod reply;
mod settings;
mod store;
mod strip;

use std::sync::Arc;

pub use address::{Domains, base_url, parse_url};
use api::Api;
pub use api::Provider;
use blocking::off_thread;
pub use error::{Cause, Error};
pub use page::Page;
use page::Query;
pub use providers::PROVIDERS;
use reader::Reader;
pub use settings::{Pick, Settings};
use store::Store;

/// More results than this would fill a small model's context.
const MAX_RESULTS: usize = 20;

pub struct Web {
    settings: Settings,
    searcher: Api,
    /// `None` for the built-in reader.
    extractor: Option<Api>,
    reader: Reader,
    store: Arc<Store>,
}

impl Web {
    pub fn new(settings: &Settings) -> Result<Self, String> {
        let client = http::client(|builder| builder)?;
        let api = |provider| {
            Api::new(
                provider,
                settings.account(provider),
                settings.xai.clone(),
                settings.timeout,
                client.clone(),
            )
        };
        Ok(Self {
            searcher: api(settings.searcher()),
            extractor: settings.extractor().map(api),
            reader: Reader::new(settings)?,
            store: Store::new(settings)?.into(),
            settings: settings.clone(),
        })
    }

    /// How much of a page is shown, unless the model asks for another amount.
    pub fn char_limit(&self) -> usize {
        self.settings.char_limit
    }

    pub fn search_provider(&self) -> &'static str {
        self.searcher.provider.name
    }

    pub fn extract_provider(&self) -> &'static str {
        self.extractor.as_ref().map_or("builtin", |api| api.provider.name)
    }

    pub async fn search(
        &self,
        text: &str,
        limit: Option<usize>,
        domains: &Domains,
    ) -> Result<Vec<Page>, Error> {
        let limit = limit.unwrap_or(self.settings.results).clamp(1, MAX_RESULTS);
        // Results outside the domains are dropped here, as not every provider can filter.
        let asked = if domains.is_empty() { limit } else { MAX_RESULTS };
        let _place = http::place().await;
        let found =
            self.searcher.search(&Query { text: budget::head(text, 400), limit: asked, domains }).await?;
        let is_wanted = |hit: &Page| {
            hit.url.len() <= address::LONGEST_URL && parse_url(&hit.url).is_ok_and(|url| domains.admit(&url))
        };
        Ok(found.into_iter().filter(is_wanted).take(limit).map(budget::clip_hit).collect())
    }

    pub async fn read(
        &self,
        url: &str,
        char_limit: Option<usize>,
        offset: usize,
        domains: &Domains,
    ) -> Result<Page, Error> {
        let parsed = parse_url(url).map_err(Error::bad_input)?;
        self.reader.guard.admit(&parsed, domains)?;
        // A page that other filters let through may have come by a redirect that these forbid.
        let key = if domains.is_empty() { parsed.to_string() } else { format!("{parsed} {domains:?}") };
        let _place = http::place().await;
        let (store, wanted) = (self.store.clone(), key.clone());
        let page = match off_thread(move || store.get(&wanted)).await? {
            Some(page) => page,
            None => Arc::new(match &self.extractor {
                Some(api) => api.extract(parsed.as_str()).await?,
                None => self.reader.read(parsed.clone(), domains).await?,
            }),
        };
        let (store, limit) = (self.store.clone(), char_limit.unwrap_or(self.settings.char_limit));
        off_thread(move || {
            let page = Arc::new(budget::clip_page(Arc::unwrap_or_clone(page)));
            let (text, is_cut) = budget::excerpt(&page.text, limit, offset);
            if is_cut {
                store.put(&key, &page);
            }
            Page { url: parsed.into(), title: page.title.clone(), text }
        })
        .await
    }
}
