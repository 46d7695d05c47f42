//! A stand-in for an agent's home, for one that takes settings only from there. Everything in it is a link to the
//! user's own, but for the settings.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Deserialize;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::settings::{changes, merge, read_settings};

const SETTINGS: &str = "settings.json";
/// What the user has changed of them under `launch`.
const SAVED_SETTINGS: &str = "settings.toolcall-proxy.json";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Home {
    /// The variable that tells the agent where its home is.
    pub variable: String,
    /// The agent's folder in that home.
    folder: String,
    /// The folder in that for its sessions, which must outlast the stand-in.
    sessions: String,
}

impl Home {
    fn users_folder(&self) -> Option<PathBuf> {
        let named = std::env::var_os(&self.variable).filter(|home| !home.is_empty());
        named.map(PathBuf::from).or_else(std::env::home_dir).map(|home| home.join(&self.folder))
    }

    pub fn users_settings(&self) -> Result<Value, String> {
        let read = |own: PathBuf| read_settings(&own.join(SETTINGS));
        self.users_folder().map_or(Ok(Value::Null), read)
    }

    /// Takes what the agent has saved in the stand-in to the user's folder, and returns what to say of that.
    /// It began at `started`, with the settings `given`.
    pub fn keep_saved(
        &self,
        stand_in: &Path,
        given: &Value,
        started: SystemTime,
    ) -> Result<Vec<String>, String> {
        let Some(own) = self.users_folder() else { return Ok(Vec::new()) };
        let folder = stand_in.join(&self.folder);
        let failed = |error| format!("cannot write to {}: {error}", own.display());
        let mut lines = Vec::new();

        // The user's own settings are left alone, since a change may suit only the local model.
        let settings = read_settings(&folder.join(SETTINGS))?;
        if let Some(changed) = changes(given, settings).filter(|changed| !changed.is_null()) {
            let file = own.join(SAVED_SETTINGS);
            let mut saved = read_settings(&file)?;
            merge(&mut saved, changed);
            write_private(&file, format!("{saved:#}\n").as_bytes()).map_err(failed)?;
            lines.push(format!(
                "The settings that you saved are in {}; copy them to {SETTINGS} to use them.",
                file.display()
            ));
        }
        // The whole file holds our own changes too, so it must not be copied.
        if folder.join(SETTINGS).exists() {
            fs::remove_file(folder.join(SETTINGS)).map_err(failed)?;
        }
        for file in copy_unlinked(&folder, &own, started).map_err(failed)? {
            lines.push(format!(
                "Warning: a file has also changed outside this run, so this run's version is {}.",
                file.display()
            ));
        }
        Ok(lines)
    }

    /// Makes the stand-in, and returns the place for the settings in it.
    pub fn link_into(&self, stand_in: &Path) -> io::Result<PathBuf> {
        let folder = stand_in.join(&self.folder);
        fs::create_dir(&folder)?;
        // A user whose home cannot be written to has no sessions to keep.
        if let Some(own) = self
            .users_folder()
            .filter(|own| fs::create_dir_all(own.join(&self.sessions)).is_ok() || own.is_dir())
        {
            for entry in fs::read_dir(std::path::absolute(own)?)? {
                let entry = entry?;
                if entry.file_name() != SETTINGS {
                    link(&entry.path(), &folder.join(entry.file_name()))?;
                }
            }
        }
        Ok(folder.join(SETTINGS))
    }
}

/// Copies what the agent has made, or has written by replacing a link. A file that has changed since `started`
/// is not replaced: the copy goes beside it, and is returned.
fn copy_unlinked(from: &Path, to: &Path, started: SystemTime) -> io::Result<Vec<PathBuf>> {
    let mut beside = Vec::new();
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (kind, mut place) = (entry.file_type()?, to.join(entry.file_name()));
        if kind.is_dir() {
            if !place.is_dir() {
                fs::create_dir(&place)?;
                fs::set_permissions(&place, entry.metadata()?.permissions())?;
            }
            beside.extend(copy_unlinked(&entry.path(), &place, started)?);
        } else if kind.is_file() {
            if place.metadata().and_then(|old| old.modified()).is_ok_and(|changed| changed > started) {
                place.add_extension("toolcall-proxy");
                beside.push(place.clone());
            }
            let permissions = place.metadata().or_else(|_| entry.metadata())?.permissions();
            write_private(&place, fs::File::open(entry.path())?)?;
            fs::set_permissions(&place, permissions)?;
        }
    }
    Ok(beside)
}

/// Replaces a file, or what it links to, in one step, with one that only its owner can read.
fn write_private(file: &Path, mut content: impl Read) -> io::Result<()> {
    let file = file.canonicalize().or_else(|_| std::path::absolute(file))?;
    let mut temporary = NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
    io::copy(&mut content, &mut temporary)?;
    Ok(temporary.persist(file).map(drop)?)
}

#[cfg(unix)]
fn link(target: &Path, place: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, place)
}

#[cfg(windows)]
fn link(target: &Path, place: &Path) -> io::Result<()> {
    use std::os::windows::fs::{symlink_dir, symlink_file};
    if target.is_dir() { symlink_dir(target, place) } else { symlink_file(target, place) }
}
