//! Figures, as a status puts them.

use bytesize::ByteSize;
use tjnl_queue::Attributes;

/// A length of time: `45s`, `3m 5s`, `2h 10m`, `4d 1h`.
pub fn span(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        3600..86_400 => format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
        _ => format!("{}d {}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

/// A number of bytes: `512 B`, `1.50 MiB`.
pub fn size(bytes: u64) -> String {
    format!("{:.2}", ByteSize(bytes).display().iec())
}

/// What is paused in a queue, if anything is: `put, get`.
pub fn pauses(attributes: Attributes) -> Option<String> {
    let Attributes { put_paused, get_paused, transmit_paused, .. } = attributes;
    let all = [(put_paused, "put"), (get_paused, "get"), (transmit_paused, "transmit")];
    let paused: Vec<_> = all.iter().filter(|(paused, _)| *paused).map(|(_, word)| *word).collect();
    (!paused.is_empty()).then(|| paused.join(", "))
}
