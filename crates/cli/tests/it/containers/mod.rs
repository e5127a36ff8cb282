//! Running in a container.
