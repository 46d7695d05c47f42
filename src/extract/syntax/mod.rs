//! How models spell things, as tables, and the cursor that matches them. It knows nothing of the rest.

pub mod channels;
pub mod cursor;
pub mod dialects;
pub mod disclaimer;
pub mod formats;
pub mod headers;
pub mod marker;
pub mod reason;
pub mod value;
pub mod vendor;
