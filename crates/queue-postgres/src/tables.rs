//! The names and shapes of the tables.
//!
//! Systems' and queues' names hold only letters, digits and `_`, so they go into SQL as they are,
//! and fold to lower case there. The longest identifier is 8 + 5 + 32 + 5 bytes, well within
//! PostgreSQL's 63. A key's name ends in `$` and a word, which no table's name can.

use tjnl_queue::{Error, ErrorKind, Kind, Queue, Result};

/// The script that makes a system's management tables.
pub fn create_script(system: &str) -> Result<String> {
    Ok(include_str!("create.sql").replace("{S}", &System::new(system)?.0))
}

/// The script that drops a system's management tables, and its queues with all that they hold.
pub fn drop_script(system: &str) -> Result<String> {
    Ok(include_str!("drop.sql").replace("{S}", &System::new(system)?.0))
}

/// A system's name, in upper case.
#[derive(Clone, Debug)]
pub(crate) struct System(pub(crate) String);

impl System {
    pub(crate) fn new(name: &str) -> Result<Self> {
        if name.len() <= 8
            && name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric())
        {
            return Ok(Self(name.to_ascii_uppercase()));
        }
        let text =
            format!("{name:?} cannot name a system: use a letter, then up to 7 letters or digits");
        Err(Error::new(ErrorKind::Invalid, text))
    }

    pub(crate) fn table(&self, suffix: &str) -> String {
        format!("tjnl_queue.{}_{suffix}", self.0)
    }
}

/// The columns of a message that every table of messages has, after its key.
pub(crate) const BODY: &str =
    "group_name, group_message_number, bytes_before, payload_bytes, tag, flags, put_at, payload";

/// One queue's tables, as pieces of SQL that hide the difference between its kinds.
pub(crate) struct Tables {
    pub(crate) queue: Queue,
    system: System,
    pub(crate) messages: String,
    /// The column of a message's number.
    pub(crate) number: &'static str,
    /// Where `next_number` and `total_bytes` are.
    pub(crate) write: String,
    /// Where `read_number`, `read_bytes`, `skip_from`, `skip_to`, `taken_from` and `state` are.
    pub(crate) read: String,
    pub(crate) fifos: String,
    pub(crate) staged: String,
    pub(crate) attachments: String,
    pub(crate) fifo_id: i32,
    /// Picks this queue's rows from `messages`, `write` or `read`.
    pub(crate) own: String,
}

impl Tables {
    pub(crate) fn new(system: &System, queue: &Queue, fifo_id: i32) -> Self {
        let table = |prefix, suffix| system.table(&format!("{prefix}_{}{suffix}", queue.name));
        let fifos = system.table("FIFOINFORMATION");
        let local = Self {
            queue: queue.clone(),
            system: system.clone(),
            messages: table("MSG", ""),
            number: "sequence_no",
            write: fifos.clone(),
            read: fifos.clone(),
            fifos,
            staged: table("STG", ""),
            attachments: table("ATT", ""),
            fifo_id,
            own: format!("fifo_id = {fifo_id}"),
        };
        if !local.is_shared() {
            return local;
        }
        let [messages, write, read] = ["MG", "WT", "RD"].map(|suffix| table("SHR", suffix));
        Self { messages, number: "\"MSG#\"", write, read, ..local }
    }

    fn is_shared(&self) -> bool {
        matches!(self.queue.kind, Kind::SharedReceive { .. })
    }

    pub(crate) fn create(&self) -> String {
        let Self { messages, number, write, read, staged, attachments, fifo_id, .. } = self;
        let key = |table: &str, word: &str| {
            format!("CONSTRAINT {}${word}", table.trim_start_matches("tjnl_queue."))
        };
        let body = "group_name varchar(64) COLLATE \"C\" NOT NULL, \
            group_message_number bigint NOT NULL, bytes_before bigint NOT NULL, \
            payload_bytes integer NOT NULL, tag smallint NOT NULL, flags smallint NOT NULL, \
            put_at timestamptz NOT NULL, payload bytea NOT NULL";
        let (columns, cursors) = match self.is_shared() {
            false => ("fifo_id, sequence_no, group_name, group_message_number", String::new()),
            true => (
                *number,
                format!(
                    "CREATE TABLE {write} (fifo_id integer {} PRIMARY KEY, \
                         next_number bigint NOT NULL, total_bytes bigint NOT NULL);
                     CREATE TABLE {read} (fifo_id integer {} PRIMARY KEY, \
                         read_number bigint NOT NULL, read_bytes bigint NOT NULL, \
                         skip_from bigint NOT NULL, skip_to bigint NOT NULL, state bytea NOT NULL, \
                         taken_from bigint);
                     INSERT INTO {write} VALUES ({fifo_id}, 1, 0);
                     INSERT INTO {read} VALUES ({fifo_id}, 1, 0, 0, 0, '');",
                    key(write, "key"),
                    key(read, "key"),
                ),
            ),
        };
        // Payloads are written once and read once, so compressing them costs more than it saves.
        format!(
            "CREATE TABLE {messages} (fifo_id integer NOT NULL, {number} bigint NOT NULL, {body}, \
                 {} PRIMARY KEY ({columns}));
             CREATE TABLE {staged} ({body}, {} PRIMARY KEY (group_name, group_message_number));
             ALTER TABLE {messages} ALTER payload SET STORAGE EXTERNAL;
             ALTER TABLE {staged} ALTER payload SET STORAGE EXTERNAL;
             CREATE TABLE {attachments} (ordinal bigint {} PRIMARY KEY, \
                 name varchar(64) NOT NULL {} UNIQUE, content bytea NOT NULL);
             {cursors}",
            key(messages, "key"),
            key(staged, "key"),
            key(attachments, "key"),
            key(attachments, "name"),
        )
    }

    pub(crate) fn drop(&self) -> String {
        let Self { messages, write, read, staged, attachments, fifos, queue, .. } = self;
        let cursors = if self.is_shared() { format!(", {write}, {read}") } else { String::new() };
        format!(
            "DROP TABLE IF EXISTS {messages}, {staged}, {attachments}{cursors};
             DELETE FROM {fifos} WHERE queue_name = '{}';",
            queue.name
        )
    }

    /// The key of the lock that senders hold: a direct one alone, staged ones together.
    pub(crate) fn producer_key(&self) -> i64 {
        (self.queue.id.0 >> 66 << 1) as i64
    }

    pub(crate) fn consumer_key(&self) -> i64 {
        self.producer_key() + 1
    }

    pub(crate) fn channel(&self) -> String {
        format!("tjnl_{}_{}", self.system.0, self.queue.name)
    }
}

/// A `bytea` literal.
pub(crate) fn bytes(content: &[u8]) -> String {
    format!("decode('{}', 'hex')", hex::encode(content))
}
