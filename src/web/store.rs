//! The full text of truncated pages, so that reading on needs no second fetch.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::page::Page;
use super::settings::Settings;
use crate::cache::Lru;
use crate::hash::stable_hash;

/// Room for several of the largest pages.
const MEMORY_BYTES: usize = 32 << 20;
/// Long enough for a model to finish a page, and short enough for news.
const FRESH: Duration = Duration::from_secs(15 * 60);

pub struct Store {
    /// By URL, each with the time when it was fetched.
    pages: Mutex<Lru<(Instant, Arc<Page>)>>,
    folder: Option<PathBuf>,
    folder_bytes: u64,
}

impl Store {
    pub fn new(settings: &Settings) -> Result<Self, String> {
        if let Some(folder) = &settings.store_dir {
            fs::create_dir_all(folder)
                .map_err(|error| format!("web.store_dir: cannot create {}: {error}", folder.display()))?;
        }
        Ok(Self {
            pages: Mutex::new(Lru::new(MEMORY_BYTES)),
            folder: settings.store_dir.clone(),
            folder_bytes: settings.store_bytes as u64,
        })
    }

    fn remembered(&self, url: &str) -> Option<Arc<Page>> {
        let mut pages = self.pages.lock();
        let (since, page) = pages.get(url)?;
        if since.elapsed() < FRESH {
            return Some(page.clone());
        }
        pages.remove(url);
        None
    }

    pub fn get(&self, url: &str) -> Option<Arc<Page>> {
        self.remembered(url).or_else(|| {
            let path = self.folder.as_ref()?.join(file_name(url));
            (path.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default() < FRESH).then_some(())?;
            let file = fs::read_to_string(path).ok()?;
            let (title, text) = file.strip_prefix(url)?.strip_prefix('\n')?.split_once("\n\n")?;
            Some(Page { url: url.into(), title: title.into(), text: text.into() }.into())
        })
    }

    pub fn put(&self, url: &str, page: &Arc<Page>) {
        if self.remembered(url).is_some() {
            return;
        }
        let bytes = url.len() + page.url.len() + page.title.len() + page.text.len() + 4096;
        self.pages.lock().insert(url, (Instant::now(), page.clone()), bytes);
        if let Some(Err(error)) = self.folder.as_ref().map(|folder| self.save(folder, url, page)) {
            tracing::warn!(%error, "a page could not be saved; check that web.store_dir is writable");
        }
    }

    fn save(&self, folder: &Path, url: &str, page: &Page) -> io::Result<()> {
        // Replicas may share the folder, so a file appears only once it is whole.
        let unfinished = folder.join(format!("page-{:016x}.new", fastrand::u64(..)));
        fs::write(&unfinished, format!("{url}\n{}\n\n{}", page.title, page.text))?;
        fs::rename(unfinished, folder.join(file_name(url)))?;

        let is_ours = |name: &str| {
            let stem = name
                .strip_prefix("page-")
                .and_then(|rest| rest.strip_suffix(".md").or(rest.strip_suffix(".new")));
            stem.is_some_and(|stem| stem.len() == 16 && stem.bytes().all(|byte| byte.is_ascii_hexdigit()))
        };
        let ours =
            fs::read_dir(folder)?.flatten().filter(|entry| entry.file_name().to_str().is_some_and(is_ours));
        let mut files: Vec<_> =
            ours.filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
        files.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.modified().ok()));
        let mut total = 0;
        for (metadata, path) in files {
            total += metadata.len();
            if total > self.folder_bytes {
                _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

/// No part of the URL is in the name, since a model chose it.
fn file_name(url: &str) -> String {
    format!("page-{:016x}.md", stable_hash(&[url.as_bytes()]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_folder_outlives_the_process_and_keeps_within_its_cap() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("notes.md"), "x".repeat(9000)).unwrap();
        let settings =
            Settings { store_dir: Some(folder.path().into()), store_bytes: 2500, ..Settings::default() };
        let page =
            |url: &str| Arc::new(Page { url: url.into(), title: "T".into(), text: "a\n\nb".repeat(250) });

        Store::new(&settings).unwrap().put("http://a/../../x", &page("http://a/../../x"));
        let store = Store::new(&settings).unwrap();
        assert_eq!(store.get("http://a/../../x"), Some(page("http://a/../../x")));

        ["http://b/", "http://c/", "http://d/"].iter().for_each(|url| store.put(url, &page(url)));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
        assert!(folder.path().join("notes.md").exists());
    }
}
