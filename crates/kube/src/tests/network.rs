//! Why a call does not arrive.

use cairn_core::entity::Entity;
use serde_json::json;

use super::Shop;

#[test]
fn addresses_lead_through_services_to_workloads_and_nodes() {
    let shop = Shop::new().with("Service", "cart", json!({ "spec": { "clusterIP": "10.96.0.7" } }));
    let cluster =
        shop.with("Pod", "cart-1", json!({ "status": { "podIP": "10.1.0.9" } })).builder().build();
    let [web, cart] = ["web", "cart"].map(|name| Entity::workload(Some("shop"), name));
    let service = Entity::object("Service", Some("shop"), "cart");
    for address in ["cart", "cart.shop:80", "http://cart.shop.svc.cluster.local/x", "10.96.0.7:80"]
    {
        assert_eq!(cluster.resolve(address, Some("shop")).as_ref(), Some(&service), "{address}");
    }
    assert_eq!(cluster.resolve("10.1.0.9:8080", None).as_ref(), Some(&cart));
    assert_eq!(
        [cluster.resolve("cart", Some("staging")), cluster.resolve("cart.shop.example.com", None)],
        [None, None]
    );
    assert_eq!(cluster.workload_of(&service), Some(cart));
    assert!(cluster.graph().reach(&web).contains(&Entity::object("Node", None, "n2")));
}

#[test]
fn a_service_must_agree_with_its_pods() {
    let service = |spec| Shop::new().with("Service", "cart", json!({ "spec": spec }));
    let found = service(json!({ "selector": { "app": "basket" } }))
        .blames("Service/cart", "selector app=basket");
    assert_eq!(found.affected, [Entity::workload(Some("shop"), "web")]);
    let port = |change| service(json!({ "ports": { "0": change } }));
    port(json!({ "targetPort": 9090 }))
        .blames("Service/cart", "targetPort 9090, but Deployment/cart listens on 8080");
    port(json!({ "targetPort": "http" })).blames("Service/cart", "targetPort http");
    port(json!({ "protocol": "UDP" })).blames("Service/cart", "protocol UDP");
    port(json!({ "targetPort": 9090 }))
        .container("cart", json!({ "args": ["--port=9090"] }))
        .is_calm();
}

#[test]
fn an_unknown_host_is_harmful_only_where_a_service_was_meant() {
    let calling = |name, value| {
        Shop::new().container("web", json!({ "env": [{ "name": name, "value": value }] }))
    };
    calling("BACKEND_URL", "http://user:pw@cart:81/x")
        .blames("Deployment/web", "points to cart:81, but Service/cart has no port 81");
    calling("BACKEND_ADDR", "carts:80").blames("Deployment/web", "the Service is cart");
    calling("CART_ADDR", "basket:80").blames("Deployment/web", "the Service is cart");
    calling("TRACING_ADDR", "collector:4317").is_calm();
    calling("CART_URL", "https://cart.example.com").is_calm();
    Shop::new().without("Service", "cart").blames("Service/cart", "does not exist");
    Shop::new()
        .spec("web", json!({ "dnsPolicy": "Default" }))
        .blames("Deployment/web", "dnsPolicy Default");
}

#[test]
fn zero_replicas_are_an_outage_only_for_a_workload_that_is_called() {
    let scaled = |name: &str| {
        let zero =
            json!({ "spec": { "replicas": 0 }, "status": { "replicas": 0, "readyReplicas": 0 } });
        Shop::new()
            .without("Pod", &format!("{name}-1"))
            .with("Deployment", name, zero.clone())
            .with("ReplicaSet", &format!("{name}-rs"), zero)
    };
    scaled("cart").blames("Deployment/cart", "scaled to 0 replicas");
    scaled("web").is_calm();
}

#[test]
fn policies_add_up_and_must_allow_dns() {
    let policy = |spec| Shop::new().with("NetworkPolicy", "a", json!({ "spec": spec }));
    let closed = policy(json!({ "podSelector": {}, "policyTypes": ["Ingress"] }));
    closed.blames("NetworkPolicy/a", "ingress to cart from web on port 8080");
    let from_web = json!([{ "from": [{ "podSelector": { "matchLabels": { "app": "web" } } }] }]);
    closed
        .with("NetworkPolicy", "b", json!({ "spec": { "podSelector": {}, "ingress": from_web } }))
        .is_calm();
    let egress = json!({ "podSelector": {}, "policyTypes": ["Egress"], "egress": [{ "ports": [{ "port": 8080 }] }] });
    policy(egress).blames("NetworkPolicy/a", "egress from web to DNS");
}

#[test]
fn an_ingress_needs_its_service_and_port() {
    let routed = |name, port| {
        let backend = json!({ "service": { "name": name, "port": { "number": port } } });
        Shop::new().with("Ingress", "door", json!({ "spec": { "defaultBackend": backend } }))
    };
    routed("web", 80).is_calm();
    routed("web", 8080).blames("Ingress/door", "port 8080 of Service/web");
    routed("site", 80).blames("Ingress/door", "Service/site, which does not exist");
}
