//! The dates between which a certificate is valid.

use std::time::Duration;

use rustls::CertificateError;
use rustls::pki_types::{CertificateDer, UnixTime};
use x509_parser::time::ASN1Time;

use crate::proxy::telemetry::Metrics;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Validity {
    pub(super) not_before: UnixTime,
    pub(crate) not_after: UnixTime,
}

impl Validity {
    pub(crate) fn of(certificate: &CertificateDer<'_>) -> Result<Self, CertificateError> {
        let (_, parsed) = x509_parser::parse_x509_certificate(certificate)
            .map_err(|_| CertificateError::BadEncoding)?;
        let dates = parsed.validity();
        Ok(Self { not_before: unix_time(dates.not_before), not_after: unix_time(dates.not_after) })
    }

    /// Sets the gauges that are labelled `role`.
    pub(crate) fn report(self, role: &'static str, metrics: &Metrics) {
        metrics.certificate_not_before(role).set(self.not_before.as_secs() as f64);
        metrics.certificate_expiry(role).set(self.not_after.as_secs() as f64);
    }

    /// Both dates are included, as in RFC 5280.
    pub(super) fn check(self, time: UnixTime) -> Result<(), CertificateError> {
        let Self { not_before, not_after } = self;
        if time < not_before {
            return Err(CertificateError::NotValidYetContext { time, not_before });
        }
        if time > not_after {
            return Err(CertificateError::ExpiredContext { time, not_after });
        }
        Ok(())
    }
}

/// A date before 1970 counts as 1970. Go writes the year 1 when a program sets no date.
fn unix_time(time: ASN1Time) -> UnixTime {
    UnixTime::since_unix_epoch(Duration::from_secs(time.timestamp().try_into().unwrap_or(0)))
}

#[cfg(all(test, feature = "cli"))]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_is_valid_from_its_first_second_to_its_last() {
        let at = |seconds| UnixTime::since_unix_epoch(Duration::from_secs(seconds));
        let validity = valid_between(2000, 2100);
        let (first, last) = (946_684_800, 4_102_444_800);
        assert_eq!(validity, Validity { not_before: at(first), not_after: at(last) });
        let valid = [first - 1, first, last, last + 1].map(|time| validity.check(at(time)).is_ok());
        assert_eq!(valid, [false, true, true, false]);
        assert_eq!(valid_between(1, 2100).not_before, at(0));
    }

    fn valid_between(first_year: i32, last_year: i32) -> Validity {
        let mut parameters = rcgen::CertificateParams::default();
        parameters.not_before = rcgen::date_time_ymd(first_year, 1, 1);
        parameters.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        let key = rcgen::KeyPair::generate().unwrap();
        Validity::of(parameters.self_signed(&key).unwrap().der()).unwrap()
    }
}
