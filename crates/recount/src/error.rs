//! Why a file's rows cannot be read.

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// None of these shows a value, since a message may go where the data may not.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("this program has no reader for the format {0:?}")]
    Format(String),
    #[error("{0}")]
    Malformed(&'static str),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Codec(#[from] tjnl_codec::Error),
    #[error(transparent)]
    Manifest(#[from] tjnl_model::Fault),
    #[cfg(feature = "parquet")]
    #[error(transparent)]
    Parquet(#[from] parquet::errors::ParquetError),
}

impl From<serde_json::Error> for Error {
    fn from(_: serde_json::Error) -> Self {
        Self::Malformed("its JSON is not what the format has there")
    }
}
