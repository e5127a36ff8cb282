//! PostgreSQL's `money`, which travels as the text that the server's `lc_monetary` gives it.

use tjnl_model::{Column, ColumnType};

/// The signs of currencies that have no minor unit. Code page 932 has the yen's at the backslash.
const WHOLE_CURRENCIES: [char; 6] = ['¥', '￥', '\\', '円', '₩', '￦'];

/// Whether a column's text is PostgreSQL's for an amount of money.
pub fn is_money(column: &Column) -> bool {
    column.column_type == ColumnType::Text && column.source_type == "money"
}

/// An amount of money, such as `-$1,234.50` or `1.234,50 €`, as `[-]digits[.digits]`. It is `None` for
/// text that could mean two amounts, as `1.234 kr` could.
pub fn money_as_decimal(text: &str) -> Option<String> {
    let is_digit = |character: char| character.is_ascii_digit();
    let (start, end) = (text.find(is_digit)?, text.rfind(is_digit)? + 1);
    let number = &text[start..end];
    let is_beside = |signs: &[char]| text[..start].contains(signs) || text[end..].contains(signs);
    let marks: Vec<_> = number.split(is_digit).filter(|mark| !mark.is_empty()).collect();
    let last_digits = number.len() - number.trim_end_matches(is_digit).len();
    // The server prints all of a currency's decimal places, and groups the other digits.
    let has_point = match marks[..] {
        [] => false,
        [.., before, last] => before != last,
        [only] if only.trim().is_empty() => false,
        [_] if last_digits < 3 || number.starts_with('0') => true,
        [_] if is_beside(&WHOLE_CURRENCIES) => false,
        [_] => return None,
    };
    let mut decimal = String::from(if is_beside(&['-', '−', '(']) { "-" } else { "" });
    decimal.extend(number.chars().filter(char::is_ascii_digit));
    if has_point {
        decimal.insert(decimal.len() - last_digits, '.');
    }
    Some(decimal)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_is_read_unless_it_could_be_another() {
        for (text, expected) in [
            ("$0.05", Some("0.05")),
            ("-$92,233,720,368,547,758.08", Some("-92233720368547758.08")),
            ("($1,234.50)", Some("-1234.50")),
            ("-1.234,50 €", Some("-1234.50")),
            ("1\u{202f}234,50 €", Some("1234.50")),
            ("Fr. 1’234.50-", Some("-1234.50")),
            ("₹12,34,567.00", Some("1234567.00")),
            ("￥-1,235", Some("-1235")),
            ("￥12", Some("12")),
            ("1.234.567 kr", Some("1234567")),
            ("KD 1,234.567", Some("1234.567")),
            ("KD 0.567", Some("0.567")),
            ("1.234 kr", None),
            ("$", None),
        ] {
            assert_eq!(money_as_decimal(text).as_deref(), expected, "{text}");
        }
    }
}
