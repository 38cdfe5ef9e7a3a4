//! Work on a sample of the reviews, off the path of their requests.

mod check;
mod findings;
mod record;
mod verify;

pub(crate) use self::record::MAX_BYTES as MAX_RECORDED_BYTES;
pub(crate) use self::record::Recorder;
pub(crate) use self::record::Recording;
pub(crate) use self::verify::Verifier;
