//! How a sync's records find their collectors.

use std::net::IpAddr;

use crate::resources::Join;

impl Join {
    /// What a record's field and a collector's attribute are compared by.
    pub fn key(&self, value: &str) -> String {
        let mut value = value.trim();
        if self.ignore_domain && value.parse::<IpAddr>().is_err() {
            value = value.split('.').next().unwrap_or(value);
        }
        if self.ignore_case { value.to_lowercase() } else { value.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_domain_is_cut_from_a_name_but_not_from_an_address() {
        let join = |ignore_case, ignore_domain| Join { attribute: "hostname".into(), ignore_case, ignore_domain };

        assert_eq!(join(false, false).key(" Web-1.Example.com\t"), "Web-1.Example.com");
        assert_eq!(join(true, false).key("Web-1.Example.com"), "web-1.example.com");
        assert_eq!(join(false, true).key("Web-1.Example.com"), "Web-1");
        assert_eq!(join(true, true).key("10.0.0.1"), "10.0.0.1");
    }
}
