//! Keeping passwords out of text that is printed or written down, and is not known to be a sound URL.

use percent_encoding::percent_decode_str;

use crate::parts::Parts;

/// A URL without those of its passwords that `is_secret` picks: after the user's name, and in parameters.
pub fn remove(url: &str, is_secret: impl Fn(&str) -> bool) -> String {
    let Some(parts) = Parts::split(url) else {
        return url.to_owned();
    };
    let login = match (parts.user, parts.password.filter(|password| !is_secret(password))) {
        (Some(user), Some(password)) => format!("{user}:{password}@"),
        (Some(user), None) => format!("{user}@"),
        (None, _) => String::new(),
    };
    let kept = parts.parameters().filter(|pair| !password_in(pair).is_some_and(&is_secret));
    let query = kept.collect::<Vec<_>>().join("&");
    let mark = if query.is_empty() { "" } else { "?" };
    format!("{}://{login}{}{mark}{query}", parts.scheme, parts.place)
}

/// A message without the passwords of the URLs in it. An argument in the wrong place is repeated in
/// the error, by code that cannot know what it is. The placeholders of our own advice stay.
pub fn remove_from_message(message: &str) -> String {
    let is_end = |c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '`');
    let words = message.split_inclusive(is_end).map(|word| {
        let (word, end) = word.split_at(word.trim_end_matches(is_end).len());
        remove(word, |password| password != "PASSWORD" && !is_variable(password)) + end
    });
    words.collect()
}

/// Whether a password is only the name of where it is kept.
pub fn is_variable(password: &str) -> bool {
    password.starts_with("${") && password.ends_with('}')
}

/// Whether a URL, or a string of `NAME=VALUE` settings, could hold a password on any reading of it.
pub fn may_be_in(location: &str) -> bool {
    let Some((_, rest)) = location.split_once("://") else {
        return location.to_ascii_lowercase().replace(' ', "").contains("password=");
    };
    rest.rsplit_once('@').is_some_and(|(login, _)| login.contains(':'))
        || rest.split(['?', '&']).skip(1).any(|pair| password_in(pair).is_some())
}

/// The value of a `NAME=VALUE` whose name some client takes for a password.
fn password_in(parameter: &str) -> Option<&str> {
    let (name, value) = parameter.split_once('=')?;
    let name = percent_decode_str(name).decode_utf8_lossy().to_ascii_lowercase();
    ["password", "pass", "pwd", "token"].iter().any(|end| name.ends_with(end)).then_some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_go_however_they_are_written() {
        for (url, expected) in [
            ("postgres://app:pw@db:5432/shop", "postgres://app@db:5432/shop"),
            ("postgres://app:p@w/?x@db/shop", "postgres://app@db/shop"),
            ("postgres://db:5432/shop?password=p@w&user=a@b", "postgres://db:5432/shop?user=a@b"),
            ("postgres:///shop?sslmode=require&sslpassword=pw", "postgres:///shop?sslmode=require"),
            ("postgres://db/shop?%70assword=pw&passfile=f", "postgres://db/shop?passfile=f"),
            ("postgres://app@db/shop", "postgres://app@db/shop"),
            ("mssql://app:p?w=x@db/shop?encrypt=true", "mssql://app@db/shop?encrypt=true"),
        ] {
            assert_eq!(remove(url, |_| true), expected);
        }
    }
}
