//! Choosing a kind of source or target by a URL's scheme.

use tjnl_model::{Fault, near_miss};

use crate::faults::usage;

/// A kind's schemes, with the usual one first, and what its URLs look like.
pub(crate) type Kind<'a> = (&'a [&'a str], &'a str);

/// The index of the first kind that has the scheme of `url`, and what follows the scheme's colon. The
/// error calls the kinds by `noun`, and repeats no more of `url` than its scheme.
pub(crate) fn choose<'a>(
    noun: &str,
    kinds: &[Kind<'_>],
    url: &'a str,
) -> Result<(usize, &'a str), Fault> {
    let is_scheme = |scheme: &str| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let Some((scheme, rest)) = url.split_once(':').filter(|(scheme, _)| is_scheme(scheme)) else {
        return Err(usage(format!("the {noun} has no scheme; {}", forms(noun, kinds))));
    };
    let lower = scheme.to_ascii_lowercase();
    if let Some(at) = kinds.iter().position(|(schemes, _)| schemes.contains(&lower.as_str())) {
        return Ok((at, rest));
    }
    let known: Vec<_> = kinds.iter().flat_map(|(schemes, _)| schemes.first()).collect();
    let hint = match near_miss(&lower, &known) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => forms(noun, kinds),
    };
    Err(usage(format!("unknown kind of {noun} `{scheme}`; {hint}")))
}

fn forms(noun: &str, kinds: &[Kind<'_>]) -> String {
    let forms: Vec<_> = kinds.iter().map(|(_, form)| *form).collect();
    match forms.as_slice() {
        [] => format!("no kind of {noun} is registered"),
        [only] => format!("a {noun} is {only}"),
        [others @ .., last] => format!("a {noun} is {} or {last}", others.join(", ")),
    }
}
