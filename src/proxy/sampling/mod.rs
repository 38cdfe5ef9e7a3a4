//! Work on a sample of the reviews, off the path of their requests.

mod record;
mod verify;

pub(crate) use self::record::Recorder;
pub(crate) use self::verify::Verifier;
