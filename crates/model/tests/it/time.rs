use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tjnl_model::time::{Date, Time, Timestamp};

#[test]
fn days_follow_the_calendar() {
    let mut expected = Date::from_civil(-401, 1, 1).unwrap().0;
    for year in -401..2401 {
        let leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        let lengths = [31, 28 + u8::from(leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
        for (month, length) in (1..).zip(lengths) {
            assert_eq!(Date::from_civil(year, month, 1), Some(Date(expected)));
            expected += i32::from(length);
            assert_eq!(Date(expected - 1).civil(), (year, month, length));
            assert_eq!(Date::from_civil(year, month, length + 1), None);
        }
    }
    assert_eq!(Date::from_civil(1970, 1, 1), Some(Date(0)));
}

#[test]
fn text_is_iso_8601_over_the_whole_range() {
    for text in ["-0043-03-15", "+12000-01-01", "0000-02-29", "infinity", "-infinity"] {
        assert_eq!(text.parse::<Date>().unwrap().to_string(), text);
    }
    for text in ["24:00:00", "00:00:00.000000001", "12:30:05.25"] {
        assert_eq!(text.parse::<Time>().unwrap().to_string(), text);
    }
    let (instant, offset) = Timestamp::parse_zoned("2026-01-01 09:00:00+09").unwrap();
    assert_eq!((instant.seconds(), offset), (1_767_225_600, 32_400));
    for bad in ["2026-02-30", "26-01-01", "2026-1-1", "2026-01-00", "é-01-01"] {
        assert!(bad.parse::<Date>().is_err(), "{bad}");
    }
    for bad in ["24:00:01", "12:60", "12:00:60", "12:00:00.", "12:00:00.0123456789"] {
        assert!(bad.parse::<Time>().is_err(), "{bad}");
    }
    assert!(Timestamp::parse_zoned("2026-01-01T00:00:00").is_err());
    assert!("2026-01-01T00:00:00Z".parse::<Timestamp>().is_err());
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_zoned_time_parses_back(
        seconds in -10_000_000_000_000..10_000_000_000_000i64,
        nanos in 0..1_000_000_000u32,
        offset in -86_399..86_400,
    ) {
        let (time, mut text) = (Timestamp::new(seconds, nanos).unwrap(), Vec::new());
        time.write_iso_zoned(offset, &mut text);
        prop_assert_eq!(Timestamp::parse_zoned(str::from_utf8(&text).unwrap()), Ok((time, offset)));
        prop_assert_eq!(time.to_string().parse(), Ok(time));
    }
}

#[test]
fn the_extreme_microseconds_come_back() {
    for micros in [i64::MIN, i64::MIN + 1, i64::MAX] {
        assert_eq!(Timestamp::from_micros(micros).micros(), micros);
    }
    assert_eq!(Timestamp::NEG_INFINITY.micros(), i64::MIN);
}
