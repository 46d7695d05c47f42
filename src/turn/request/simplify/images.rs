//! Images, for a template that takes them only from the user, and for a model that takes none.

use crate::conversation::{Message, Part, Role};

const MOVED: &str = "[The image is in the next user message.]";
const LEFT_OUT: &str = "[An image was left out here, since this model cannot see images.]";

/// Takes the images out of these results, and returns the user's message that is to follow them.
pub fn move_from_results<'a>(messages: &mut [Message<'a>]) -> Option<Message<'a>> {
    let mut images = Vec::new();
    for part in messages.iter_mut().flat_map(|message| &mut message.parts) {
        let Part::Result(result) = part else { continue };
        for part in result.content.iter_mut().filter(|part| matches!(part, Part::Image(_))) {
            images.push(std::mem::replace(part, Part::from_text(MOVED)));
        }
    }
    (!images.is_empty()).then(|| Message::new(Role::User, images))
}

/// Puts a line in place of each image, so that the model knows what it is missing. Returns how many there were.
pub fn remove_images(messages: &mut [Message]) -> usize {
    let mut count = 0;
    for message in messages {
        let removed = remove_from(&mut message.parts);
        message.is_intact &= removed == 0;
        count += removed;
    }
    count
}

fn remove_from(parts: &mut [Part]) -> usize {
    let remove = |part: &mut Part| match part {
        Part::Image(_) => {
            *part = Part::from_text(LEFT_OUT);
            1
        }
        Part::Result(result) => remove_from(&mut result.content),
        _ => 0,
    };
    parts.iter_mut().map(remove).sum()
}
