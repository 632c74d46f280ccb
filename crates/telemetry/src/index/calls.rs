//! Calls between services, as the spans show them or a file declares them.

use foldhash::{HashMap, HashMapExt};

use super::row::Row;
use super::{Entry, Index, ServiceId};
use crate::read::structured::{full_host, host};

/// One call from a service to another.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub caller: ServiceId,
    pub callee: ServiceId,
    /// The caller's span, where it does nothing but make this call.
    pub client: Option<Entry<'a>>,
    /// The callee's span. There is none if the callee never answered or is not traced.
    pub server: Option<Entry<'a>>,
    /// The span that measures the call: the client's if there is one, or else the server's.
    pub span: Entry<'a>,
}

impl Call<'_> {
    pub fn failed(&self) -> bool {
        self.span.failed() || self.server.is_some_and(Entry::failed)
    }
}

impl<'a> Entry<'a> {
    /// The call that this span answers.
    #[inline]
    pub fn incoming(self) -> Option<Call<'a>> {
        self.called_by(|| self.parent())
    }

    #[inline]
    pub(super) fn called_by(self, parent: impl FnOnce() -> Option<Self>) -> Option<Call<'a>> {
        let parent = self.row().is(Row::CALLED).then(parent)??;
        let client = self.row().is(Row::WRAPPED).then_some(parent);
        let (caller, callee) = (parent.service(), self.service());
        Some(Call { caller, callee, client, server: Some(self), span: client.unwrap_or(self) })
    }

    /// The call that this span made to a peer from which no span came back.
    #[inline]
    pub fn unanswered(self) -> Option<Call<'a>> {
        self.peer().filter(|_| !self.row().is(Row::ANSWERED)).map(|callee| self.call_to(callee))
    }

    #[inline]
    pub(super) fn call_to(self, callee: ServiceId) -> Call<'a> {
        Call { caller: self.service(), callee, client: Some(self), server: None, span: self }
    }
}

impl Index {
    /// Who calls whom by a table of calls or by the labels of series, as caller and callee.
    pub fn declared_calls(&self) -> &[(ServiceId, ServiceId)] {
        &self.declared_calls
    }

    /// The service behind a host name, an address or a pod's name.
    pub fn service_at(&self, address: &str) -> Option<ServiceId> {
        self.service_from(None, address)
    }

    /// The same as the cluster's DNS resolves it for a caller: `cart.shop` names its namespace,
    /// and a bare `cart` is in the caller's own.
    pub fn service_from(&self, caller: Option<ServiceId>, address: &str) -> Option<ServiceId> {
        let (full, host) = (full_host(address), host(address));
        let mut labels = full.split('.');
        let own = || self.entity(caller?).namespace.as_deref();
        let qualified = labels.next().zip(labels.next().or_else(own));
        let qualified =
            qualified.and_then(|(name, space)| self.service(&format!("{space}/{name}")));
        let known = || [address, full, host].iter().find_map(|name| self.hosts.get(*name)).copied();
        qualified.or_else(known).or_else(|| {
            let label = host.split('.').next()?;
            self.service(host)
                .or_else(|| self.service(label))
                .or_else(|| self.hosts.get(label).copied())
        })
    }

    /// Finds the service of a gRPC interface: `cart-service`, or else `cart`, for `shop.CartService`.
    pub fn by_interface(&self) -> impl Fn(&str) -> Option<ServiceId> + use<> {
        let letters = |name: &str| name.replace(['-', '_'], "").to_lowercase();
        let services: HashMap<_, _> =
            self.services().map(|id| (letters(self.name(id)), id)).collect();
        move |interface| {
            let name = letters(interface.rsplit('.').next()?);
            let other = name
                .strip_suffix("service")
                .map_or_else(|| format!("{name}service"), str::to_owned);
            services.get(&name).or_else(|| services.get(&other)).copied()
        }
    }

    /// Names the service at each address: the one that answered most calls to it, the one that
    /// has its name, or else a new one that is only ever called.
    pub(super) fn resolve_addresses(
        &mut self,
        answers: impl Iterator<Item = (u32, ServiceId)>,
        unanswered: &[bool],
    ) {
        for (address, service) in answers {
            self.hosts.insert(self.names[address as usize].clone(), service);
        }
        let (mut resolved, by_interface) = (HashMap::new(), self.by_interface());
        // A gRPC client may name only the interface, which unlike a host has a capital.
        let serving = |address: &str| {
            address
                .rsplit('.')
                .next()
                .filter(|name| name.starts_with(char::is_uppercase))
                .and_then(&by_interface)
        };
        for (position, &unanswered) in unanswered.iter().enumerate() {
            let stream = self.streams[position];
            if stream.address == 0 || !unanswered {
                continue;
            }
            let peer = *resolved.entry((stream.address, stream.service)).or_insert_with(|| {
                let address = self.names[stream.address as usize].clone();
                self.service_from(Some(stream.service), &address)
                    .or_else(|| serving(&address))
                    .unwrap_or_else(|| self.add_callee(name_of(&address)))
            });
            if peer != stream.service {
                self.streams[position].peer = Some(peer);
                self.templates[stream.template.position()].add_edge((stream.service, peer));
            }
        }
    }
}

/// Peers on localhost differ only in their port, so it stays in their name.
fn name_of(address: &str) -> &str {
    match host(address) {
        "" | "localhost" | "127.0.0.1" | "::1" => address,
        host => host.strip_suffix(".svc").unwrap_or(host),
    }
}
