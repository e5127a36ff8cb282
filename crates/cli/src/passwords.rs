//! Keeping passwords out of what is printed or written down.

/// A URL without those of its passwords that `is_secret` picks: after the user's name, and in parameters.
/// The user's part is taken to reach the last `@`, so that a password that lacks its escapes goes too.
pub(crate) fn remove(url: &str, is_secret: impl Fn(&str) -> bool) -> String {
    let Some((scheme, rest)) = url.split_once("://") else {
        return url.to_owned();
    };
    // SQL Server's user part always reaches the last `@`, whatever it holds.
    let is_parameter = |at: usize| {
        !scheme.eq_ignore_ascii_case("mssql")
            && rest[..at].split_once('?').is_some_and(|(_, query)| query.contains('='))
    };
    let user_end = rest.rmatch_indices('@').map(|(at, _)| at).find(|&at| !is_parameter(at));
    let (mut user, place) = rest.split_at(user_end.unwrap_or(0));
    if let Some((name, password)) = user.split_once(':')
        && is_secret(password)
    {
        user = name;
    }
    let (place, query) = place.split_once('?').unwrap_or((place, ""));
    let kept = query.split('&').filter(|parameter| match parameter.split_once('=') {
        Some((key, value)) => !(key.to_ascii_lowercase().ends_with("password") && is_secret(value)),
        None => !parameter.is_empty(),
    });
    let query = kept.collect::<Vec<_>>().join("&");
    format!("{scheme}://{user}{place}{}{query}", if query.is_empty() { "" } else { "?" })
}

/// Whether a password is only the name of where it is kept.
pub(crate) fn is_variable(password: &str) -> bool {
    password.starts_with("${") && password.ends_with('}')
}

/// What is safe to show of a URL. A mistyped one may hold its password anywhere, so all but its scheme
/// goes unless it is plainly a user, servers and a database.
pub(crate) fn shown(url: &str) -> String {
    let (scheme, _) = url.split_once(':').unwrap_or_default();
    let stripped = remove(url, |_| true);
    let (place, query) = stripped.split_once('?').unwrap_or((&stripped, ""));
    let is_plain = place.strip_prefix(&format!("{scheme}://")).is_some_and(|place| {
        let servers = place.split('/').next().and_then(|start| start.rsplit('@').next());
        let is_server = |server: &str| {
            let port = server.rsplit(']').next().and_then(|end| end.split_once(':'));
            port.is_none_or(|(_, port)| port.parse::<u16>().is_ok())
        };
        !place.contains([';', '=']) && servers.unwrap_or_default().split(',').all(is_server)
    });
    if !is_plain || query.contains('@') {
        return format!("{scheme}:…");
    }
    let says_where =
        |parameter: &&str| ["host=", "port=", "dbname="].iter().any(|k| parameter.starts_with(k));
    match query.split('&').filter(says_where).collect::<Vec<_>>().join("&") {
        query if query.is_empty() => place.to_owned(),
        query => format!("{place}?{query}"),
    }
}

/// A message without the passwords of the URLs in it. An argument in the wrong place is repeated in
/// the error, by code that cannot know what it is. The placeholders of our own advice stay.
pub(crate) fn remove_from_message(message: &str) -> String {
    let is_end = |c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '`');
    let words = message.split_inclusive(is_end).map(|word| {
        let (word, end) = word.split_at(word.trim_end_matches(is_end).len());
        remove(word, |password| password != "PASSWORD" && !is_variable(password)) + end
    });
    words.collect()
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
            ("postgres://app@db/shop", "postgres://app@db/shop"),
            ("mssql://app:p?w=x@db/shop?encrypt=true", "mssql://app@db/shop?encrypt=true"),
        ] {
            assert_eq!(remove(url, |_| true), expected);
        }
    }

    #[test]
    fn only_the_scheme_is_shown_of_a_mistyped_url() {
        for (url, expected) in [
            ("postgres://app:pw@db:5432,[::1]:6/shop", "postgres://app@db:5432,[::1]:6/shop"),
            ("postgres:///shop?password=pw&host=/run", "postgres:///shop?host=/run"),
            ("mssql://sa@h/db?pwd=pw", "mssql://sa@h/db"),
            ("mssql://h;user=sa;password=pw", "mssql:…"),
            ("mssql:Server=h;Password=pw", "mssql:…"),
            ("postgres:/app:pw@/db", "postgres:…"),
            ("postgres://app:pw/db", "postgres:…"),
            ("postgres://app:12?3=4@/db", "postgres:…"),
        ] {
            assert_eq!(shown(url), expected);
        }
    }
}
