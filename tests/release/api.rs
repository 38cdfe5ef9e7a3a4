//! A program that uses every public item of the library.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hooktrim::{
    Admission, BoxError, Cause, Error, ErrorKind, GroupVersionKind, GroupVersionResource,
    ManagedFields, Mutator, Object, Operation, Patch, Request, Response, Rules, Server, TestServer,
    User, Webhook,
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
        .rules_file(released("v0.1/rules.yaml"))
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

async fn odd_sizes_only(mut request: Request) -> Result<Response, BoxError> {
    let GroupVersionKind { group, version, kind } = request.request_kind();
    let GroupVersionResource { group: _, version: _, resource } = request.request_resource();
    let facts = [group, version, kind, resource].join("|");
    let _: Instant = request.deadline;
    let object = request.object.as_mut().ok_or("no object")?;
    let kept: Object = object.detach();
    object.try_edit("/size", |size: &mut u8| {
        *size = size.checked_add(2).ok_or("too large")?;
        Ok::<_, BoxError>(())
    })?;
    assert_eq!(kept.get::<bool>("/size").unwrap_err().kind(), ErrorKind::Decode);
    Ok(match kept.get::<u8>("/size")? {
        Some(0) => request.deny_with_code(409, facts).with_reason("Conflict"),
        Some(2) => request.deny_invalid([Cause::invalid("size", "must be odd")]),
        _ => request.allow(),
    })
}

#[tokio::test]
async fn a_test_server_validates_and_serves_the_programs_own_routes() -> Result<(), BoxError> {
    let convert = tower::service_fn(async |_: http::Request<_>| {
        Ok::<_, BoxError>(http::Response::new(String::from("converted")))
    });
    let server = TestServer::start(|webhook| {
        webhook
            .route("/mutate", Arc::new(odd_sizes_only))
            .validate("/validate", odd_sizes_only)
            .validate_with("/other", odd_sizes_only, Rules::default())
            .fallback(convert)
            .readiness_check(|| async { Err("not yet".into()) })
            .extra_metrics(|| "own_total 1\n".to_owned())
            .reuse(Duration::from_secs(10))
    })?;
    let request = |size: u8| {
        json!({
            "uid": "u", "operation": "CREATE", "object": {"size": size},
            "kind": {"group": "g", "version": "v1", "kind": "Widget"},
            "resource": {"group": "g", "version": "v1", "resource": "widgets"},
        })
    };
    assert_eq!(server.admit("/mutate", request(1)).await?.object, json!({"size": 3}));
    assert!(server.admit("/validate", request(1)).await?.patch.is_empty());
    let Admission { reason, message, .. } = server.admit("/other", request(0)).await?;
    assert_eq!(reason.as_deref(), Some("Conflict"));
    assert_eq!(message.as_deref(), Some("g|v1|Widget|widgets"));
    let causes: Vec<Cause> = server.admit("/validate", request(2)).await?.causes;
    let Cause { reason, field, message, .. } = causes[0].clone();
    assert_eq!([reason, field, message], ["FieldValueInvalid", "size", "must be odd"]);
    assert_eq!(Cause::required("a", "b"), Cause::new("FieldValueRequired", "a", "b"));
    assert_eq!(Cause::forbidden("a", "b").to_string(), "a: b");

    let get = |path| support::request("GET", path).body(support::whole("")).unwrap();
    let config = support::client_config(server.ca_pem(), None);
    let mut client = Client::over(support::handshake(server.address(), config).await?).await;
    assert_eq!(client.send(get("/convert")).await.text(), "converted");
    let mut admin =
        Client::over(tokio::net::TcpStream::connect(server.admin_address()).await?).await;
    assert!(admin.send(get("/readyz")).await.text().contains("not yet"));
    assert!(admin.send(get("/metrics")).await.text().contains("own_total 1"));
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
    let _ = [key::<ErrorKind>, text::<Cause>, value::<Cause>, decode::<Cause>];
    let _ = [value::<GroupVersionKind>, value::<GroupVersionResource>];
    let _ = [ErrorKind::Malformed, ErrorKind::Pointer, ErrorKind::Decode, ErrorKind::Encode];
    let _ = [ErrorKind::Patch, ErrorKind::Config, ErrorKind::Io];
};
