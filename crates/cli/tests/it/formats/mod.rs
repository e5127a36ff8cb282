//! The output formats, and the programs of others that read them.
