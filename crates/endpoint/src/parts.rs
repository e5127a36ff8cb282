//! The one place that decides where the parts of a URL end, so that what is hidden as a password is
//! what would be sent as one.

/// `SCHEME://[USER[:PASSWORD]@]SERVERS[/PATH][?QUERY]`, as written.
pub(crate) struct Parts<'a> {
    pub(crate) scheme: &'a str,
    /// It is there, though perhaps empty, whenever an `@` ends a login.
    pub(crate) user: Option<&'a str>,
    pub(crate) password: Option<&'a str>,
    /// The servers and the path.
    pub(crate) place: &'a str,
    pub(crate) query: &'a str,
}

impl<'a> Parts<'a> {
    /// The login reaches the last `@` outside a parameter, since a password often lacks its escapes.
    pub(crate) fn split(url: &'a str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://")?;
        // A password for SQL Server may hold anything at all, even what looks like a parameter.
        let first_value = rest
            .find('?')
            .and_then(|query| Some(query + rest[query..].find('=')?))
            .filter(|_| !scheme.eq_ignore_ascii_case("mssql"));
        let (login, rest) = match rest[..first_value.unwrap_or(rest.len())].rfind('@') {
            Some(at) => (Some(&rest[..at]), &rest[at + 1..]),
            None => (None, rest),
        };
        let (user, password) = match login.and_then(|login| login.split_once(':')) {
            Some((user, password)) => (Some(user), Some(password)),
            None => (login, None),
        };
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        Some(Self { scheme, user, password, place, query })
    }

    /// Each host, without the brackets of an IPv6 address, and its port. Either may be empty.
    pub(crate) fn servers(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let servers = self.place.split_once('/').map_or(self.place, |(servers, _)| servers);
        servers.split(',').map(|server| {
            match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
                Some((address, rest)) => (address, rest.strip_prefix(':').unwrap_or(rest)),
                None => server.split_once(':').unwrap_or((server, "")),
            }
        })
    }

    pub(crate) fn path(&self) -> &'a str {
        self.place.split_once('/').map_or("", |(_, path)| path)
    }

    /// Each `NAME=VALUE`.
    pub(crate) fn parameters(&self) -> impl Iterator<Item = &'a str> {
        self.query.split('&').filter(|parameter| !parameter.is_empty())
    }
}
