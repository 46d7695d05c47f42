//! A stand-in for an agent's home, for one that takes settings only from there. Everything in it is a link to the
//! user's own, but for the settings.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::settings::{changes, merge, read_settings, remove_nulls};

const SETTINGS: &str = "settings.json";
/// What the agent has changed of them under `launch`. It is kept apart, since it may suit only the local model.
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

    /// The user's own settings, with what was saved in earlier runs.
    pub fn users_settings(&self) -> Result<Value, String> {
        let Some(own) = self.users_folder() else { return Ok(Value::Null) };
        let mut settings = read_settings(&own.join(SETTINGS))?;
        merge(&mut settings, read_settings(&own.join(SAVED_SETTINGS))?);
        remove_nulls(&mut settings);
        Ok(settings)
    }

    /// Moves what the agent has saved in the stand-in to the user's folder. `given` are the settings that it began with.
    /// Returns the file of saved settings, if it has changed any.
    pub fn keep_changes(&self, stand_in: &Path, given: &Value) -> Result<Option<PathBuf>, String> {
        let Some(own) = self.users_folder() else { return Ok(None) };
        let folder = stand_in.join(&self.folder);
        let failed = |error| format!("cannot write to {}: {error}", own.display());
        let is_settings = |name: &OsStr| name.to_string_lossy().starts_with(SETTINGS);
        copy_unlinked(&folder, &own, &is_settings).map_err(failed)?;

        let Some(changed) = changes(given, read_settings(&folder.join(SETTINGS))?) else { return Ok(None) };
        let file = own.join(SAVED_SETTINGS);
        let mut saved = read_settings(&file)?;
        merge(&mut saved, changed);
        fs::write(&file, format!("{saved:#}\n")).map_err(failed)?;
        Ok(Some(file))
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

/// Copies what is not a link: what the agent has made, or has written by replacing the link.
fn copy_unlinked(from: &Path, to: &Path, is_left_out: &dyn Fn(&OsStr) -> bool) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (kind, place) = (entry.file_type()?, to.join(entry.file_name()));
        if kind.is_dir() {
            fs::create_dir_all(&place)?;
            copy_unlinked(&entry.path(), &place, &|_| false)?;
        } else if kind.is_file() && !is_left_out(&entry.file_name()) {
            fs::copy(entry.path(), place)?;
        }
    }
    Ok(())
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
