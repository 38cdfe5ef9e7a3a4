//! What a webhook serves at each URL path, and under which rules.

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::FutureExt;

use super::mutator::Mutator;
use super::request::Request;
use super::response::Response;
use crate::engine::review::Ruling;
use crate::engine::rules::{Match, RuleBook};
use crate::proxy::backend::{Fallback, Mutators};
use crate::proxy::rule_source::RuleSource;
use crate::proxy::settings::RuleArgs;
use crate::{Error, ErrorKind, ManagedFields, Rules};

#[derive(Default)]
pub(super) struct Routes {
    mutators: Mutators,
    routes: Vec<Route>,
    /// The rules of each route that has none of its own.
    pub(super) shared: RuleArgs,
}

struct Route {
    path: String,
    role: Role,
    own_rules: Option<Rules>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Mutating,
    Validating,
}

impl Routes {
    pub(super) fn new(shared: RuleArgs) -> Self {
        Self { shared, ..Self::default() }
    }

    pub(super) fn add(
        &mut self,
        path: &str,
        role: Role,
        logic: impl Mutator,
        own_rules: Option<Rules>,
    ) -> Result<(), Error> {
        let logic = Arc::new(logic);
        let decide = move |request, deadline| {
            let logic = logic.clone();
            async move {
                let Response(mut decision) = logic.mutate(Request::new(request, deadline)).await?;
                if role == Role::Validating && matches!(decision.ruling, Ruling::Allow { .. }) {
                    decision.ruling = Ruling::Allow { shown: None, edit: None };
                }
                Ok(decision)
            }
            .boxed()
        };
        if !path.starts_with('/') {
            return Err(ErrorKind::Config.error(format!("{path:?} does not start with `/`")));
        }
        if !self.mutators.insert(path, decide) {
            return Err(ErrorKind::Config.error(format!("{path:?} has two mutators")));
        }
        self.routes.push(Route { path: path.to_owned(), role, own_rules });
        Ok(())
    }

    pub(super) fn add_fallback(&mut self, fallback: Fallback) -> Result<(), Error> {
        match self.mutators.fallback.replace(fallback) {
            Some(_) => Err(ErrorKind::Config.error("the webhook has two fallbacks")),
            None => Ok(()),
        }
    }

    /// Reads the rules file, if there is one.
    pub(super) fn rules(&self) -> Result<RuleSource, Error> {
        if self.routes.is_empty() && self.mutators.fallback.is_none() {
            return Err(ErrorKind::Config.error("the webhook has no route"));
        }
        if let Some(file) = &self.shared.config {
            return self.rules_from(file.clone());
        }
        #[cfg(feature = "rules-file")]
        RuleSource::log_warnings(&self.shared.paths().into());
        let entries = self.routes.iter().map(|Route { path, role, own_rules }| {
            let shared = || self.shared.paths().with_managed_fields(self.managed_fields(*role));
            let when = Match { paths: vec![path.clone()], ..Match::default() };
            (when, own_rules.clone().unwrap_or_else(shared))
        });
        Ok(RuleSource::Fixed(Arc::new(RuleBook::new(entries))))
    }

    pub(super) fn into_mutators(self) -> Mutators {
        self.mutators
    }

    #[cfg(feature = "rules-file")]
    fn rules_from(&self, file: PathBuf) -> Result<RuleSource, Error> {
        let own_rules = self.routes.iter().filter_map(|route| route.own_rules.as_ref());
        if own_rules.chain([&self.shared.paths()]).any(|rules| *rules != Rules::default()) {
            let both = "rules come from a file, or from the routes and variables, not both";
            return Err(ErrorKind::Config.error(both));
        }
        // A file has one default for all paths, so it is the one that hides less.
        let validates = self.routes.iter().any(|route| route.role == Role::Validating);
        let role = if validates { Role::Validating } else { Role::Mutating };
        RuleSource::file(file, self.managed_fields(role))
            .map_err(|error| super::server::start_error(error.into()))
    }

    #[cfg(not(feature = "rules-file"))]
    fn rules_from(&self, _: PathBuf) -> Result<RuleSource, Error> {
        Err(ErrorKind::Config.error("HOOKTRIM_CONFIG needs hooktrim's feature `rules-file`"))
    }

    /// A policy may read anything, and one that misses a field admits what it should deny.
    fn managed_fields(&self, role: Role) -> ManagedFields {
        self.shared.managed_fields(match role {
            Role::Mutating => ManagedFields::Drop,
            Role::Validating => ManagedFields::Keep,
        })
    }
}
