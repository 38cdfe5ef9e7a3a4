//! A program that uses every public item of the library.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::net::SocketAddr;
use std::time::Duration;

use hooktrim::{
    Admission, BoxError, Error, ManagedFields, Mutator, Object, Operation, Patch, Request,
    Response, Rules, Server, User, Webhook,
};

use crate::released;
use crate::support::{self, Authority, Client, Mount, Value, json};

struct Team(&'static str);

impl Mutator for Team {
    async fn mutate(&self, mut request: Request) -> Result<Response, BoxError> {
        let Request { uid, group, version, kind, resource, sub_resource, namespace, name, .. } =
            &request;
        let facts: [&String; 8] =
            [uid, group, version, kind, resource, sub_resource, namespace, name];
        let facts = facts.map(String::as_str).join("|");
        let User { username, uid, groups, extra, .. } = request.user.clone();
        let user: (String, String, Vec<String>, BTreeMap<String, Vec<String>>) =
            (username, uid, groups, extra);
        let [_, _]: [&Option<Object>; 2] = [&request.old_object, &request.options];
        match (request.operation, request.dry_run) {
            (Operation::Delete, true) => return Ok(request.deny("no")),
            (Operation::Connect, _) => return Ok(request.deny_with_code(422, "never")),
            (Operation::Create | Operation::Update, _) => {}
            _ => return Err("unexpected".into()),
        }

        let object: &mut Object = request.object.as_mut().ok_or("no object")?;
        let before: (bool, usize, Option<String>) =
            (object.contains("/spec")?, object.len("/spec")?, object.get("/kind")?);
        object.set("/metadata/labels/team", self.0)?;
        object.insert("/spec/list/-", 1)?;
        let removed: bool = object.remove("/spec/old")?;
        let length: usize = object.edit("/spec/list", |list: &mut Vec<u8>| {
            list.push(2);
            list.len()
        })?;
        let seen = format!("{before:?} {removed} {length} {}", user.0);
        Ok(request.allow().with_warning(seen).with_audit_annotation("facts", facts))
    }
}

async fn allow(request: Request) -> Result<Response, BoxError> {
    Ok(request.allow())
}

fn rules() -> Result<Rules, Error> {
    let [_, owners, _] = [ManagedFields::Drop, ManagedFields::Owners, ManagedFields::Keep];
    let rules = Rules::default().with_managed_fields(owners);
    rules.with_drop("status")?.with_keep("/spec")?.with_protect("/spec/kept")
}

#[tokio::test]
async fn a_mutator_reads_and_edits() -> Result<(), BoxError> {
    let object = json!({"kind": "Widget", "metadata": {}, "spec": {"old": 1}, "status": 2});
    let request = json!({
        "uid": "u", "operation": "CREATE", "name": "w", "namespace": "n", "object": object,
        "kind": {"group": "g", "version": "v1", "kind": "Widget"},
        "resource": {"resource": "widgets"}, "userInfo": {"username": "admin"},
    });
    let admission: Admission = hooktrim::admit(&Team("shop"), request, &rules()?).await?;
    let Admission { allowed, code, message, warnings, audit_annotations, patch, object, .. } =
        admission;
    let object: Value = object;
    assert_eq!((allowed, code, message, patch.is_empty()), (true, None::<u16>, None, false));
    assert_eq!(warnings, [r#"(true, 1, Some("Widget")) true 2 admin"#]);
    assert_eq!(audit_annotations, [("facts".into(), "u|g|v1|Widget|widgets||n|w".into())].into());
    assert_eq!(object["metadata"]["labels"]["team"], "shop");
    assert_eq!((&object["spec"], &object["status"]), (&json!({"list": [1, 2]}), &json!(2)));

    for (operation, code) in [("DELETE", 403), ("CONNECT", 422)] {
        let request = json!({"operation": operation, "dryRun": true});
        assert_eq!(hooktrim::admit(&Team(""), request, &rules()?).await?.code, Some(code));
    }
    Ok(())
}

#[test]
fn objects_are_trimmed_and_diffed() -> Result<(), Error> {
    let trimmed: Vec<u8> = hooktrim::trim(br#"{"spec":1,"status":2}"#, &rules()?)?;
    assert_eq!(trimmed, br#"{"spec":1}"#);
    let patch: Patch = hooktrim::diff(&trimmed, br#"{"spec":2}"#, &rules()?)?;
    assert_eq!(patch.as_str(), r#"[{"op":"replace","path":"/spec","value":2}]"#);
    assert_eq!((patch.len(), patch.to_string().as_str()), (1, patch.as_str()));
    assert_eq!(json_patch::Patch::try_from(&patch)?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_webhook_is_built_bound_and_served() -> Result<(), BoxError> {
    let authority = Authority::new();
    let pair = authority.issue("localhost");
    let [certificate, key] = pair.files();
    let files = Mount::new(&[certificate, key, ("ca.crt", &authority.pem())]);
    let free = SocketAddr::from(([127, 0, 0, 1], 0));
    let webhook = || Webhook::new(files.path("tls.crt"), files.path("tls.key"));
    let server: Server = webhook()
        .route("/mutate", allow)
        .route_with("/team", Team("shop"), Rules::default())
        .rules_file(released("rules.yaml"))
        .listen(free)
        .admin_listen(free)
        .client_ca(files.path("ca.crt"))
        .no_resend()
        .memory_budget(1 << 20)
        .drain_delay(Duration::ZERO)
        .bind()?;
    let [address, _]: [SocketAddr; 2] = [server.address(), server.admin_address()];
    tokio::spawn(server.serve_until(std::future::pending()));

    let config = support::client_config(&authority.pem(), Some(&pair));
    let mut client = Client::over(support::handshake(address, config).await?).await;
    assert_eq!(client.review(&support::pod()).await.response()["allowed"], true);

    let without_routes: Result<(), Error> = tokio::spawn(webhook().serve()).await?;
    assert!(without_routes.is_err());
    assert!(
        Webhook::from_env().is_err_and(|error| error.to_string().contains("HOOKTRIM_TLS_CERT"))
    );
    Ok(())
}

/// Checked by the compiler: each type keeps the traits that it had.
const _: fn() = || {
    fn shared<T: Send + Sync + Unpin + 'static>() {}
    fn debug<T: Debug + Send + Sync>() {}
    fn value<T: Clone + Debug + PartialEq + Send + Sync>() {}
    fn setting<T: Clone + Debug + Default + Eq + Send + Sync>() {}
    fn key<T: Copy + Debug + Eq + Hash>() {}
    fn text<T: Clone + Eq + Display>() {}
    fn error<T: std::error::Error + Send + Sync>() {}
    fn copy<T: Copy>() {}
    fn clone<T: Clone>() {}
    fn decode<T: serde::de::DeserializeOwned>() {}
    let _ = [shared::<Webhook>, shared::<Server>, debug::<Request>, debug::<Response>];
    let _ = [debug::<Object>, clone::<Object>, value::<Admission>, value::<Patch>];
    let _ = [setting::<Rules>, setting::<ManagedFields>, setting::<User>, decode::<User>];
    let _ = [key::<Operation>, text::<Patch>, text::<Error>, error::<Error>, copy::<ManagedFields>];
};
