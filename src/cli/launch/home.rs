//! A stand-in for an agent's home, for one that takes settings only from there. Everything in it is a link to the
//! user's own, but for the settings.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use crate::{json, text_file};

const SETTINGS: &str = "settings.json";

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
        let Some(file) = self.users_folder().map(|folder| folder.join(SETTINGS)).filter(|file| file.exists())
        else {
            return Ok(Value::Null);
        };
        let text = without_comments(&text_file::read(&file)?);
        let text = if text.trim().is_empty() { "{}" } else { &text };
        serde_json::from_str(text).map_err(|error| format!("{} is not JSON: {error}", file.display()))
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

#[cfg(unix)]
fn link(target: &Path, place: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, place)
}

#[cfg(windows)]
fn link(target: &Path, place: &Path) -> io::Result<()> {
    use std::os::windows::fs::{symlink_dir, symlink_file};
    if target.is_dir() { symlink_dir(target, place) } else { symlink_file(target, place) }
}

fn without_comments(mut text: &str) -> String {
    let mut kept = String::new();
    while let Some(first) = text.chars().next() {
        let (end, is_comment) = match text.as_bytes() {
            [b'"', ..] => (json::string_end(text.as_bytes(), 1).map(|quote| quote + 1), false),
            [b'/', b'/', ..] => (text.find('\n'), true),
            [b'/', b'*', ..] => (text[2..].find("*/").map(|close| close + 4), true),
            _ => (Some(first.len_utf8()), false),
        };
        let (piece, rest) = text.split_at(end.unwrap_or(text.len()));
        kept.push_str(if is_comment { " " } else { piece });
        text = rest;
    }
    kept
}

#[cfg(test)]
mod tests {
    #[test]
    fn comments_go_and_strings_stay() {
        assert_eq!(super::without_comments("{/* é */\"a\": \"//\\\"\" // b\n}"), "{ \"a\": \"//\\\"\"  \n}");
    }
}
