//! Work on a sample of the reviews, off the path of their requests.

mod record;

pub(crate) use self::record::Recorder;
