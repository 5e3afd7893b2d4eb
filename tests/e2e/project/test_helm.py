"""What the Helm chart renders. scripts/helm-check installs it, and runs its pods."""

import json
import re
import subprocess

import pytest
import yaml
from harness import ROOT, shardq

HELM = ROOT / ".venv" / "helm" / "bin" / "helm"
CHART = ROOT / "packaging" / "helm"
OPEN = {"auth": {"allowAnonymous": True}}
SECURED = {"auth": {"secret": "keys"}, "tls": {"secret": "certificate"}}
EXTERNAL = {
    "endpoints": ["https://a:2379", "https://b:2379"],
    "tlsSecret": "etcd-certificate",
    "clientCertificate": True,
    "userSecret": "etcd-user",
}
MIRROR = {"enabled": True, "target": {"servers": ["far-0:7470", "far-1:7470"]}}

pytestmark = pytest.mark.skipif(not HELM.exists(), reason="Helm is installed only by micromamba")


def helm(*arguments, values):
    command = [HELM, *arguments, CHART, "--values", "-"]
    return subprocess.run(
        command, input=json.dumps(values), capture_output=True, text=True, check=False
    )


def render(values, release="shardq"):
    done = helm("template", release, values=values)
    assert done.returncode == 0, done.stderr
    objects = filter(None, yaml.safe_load_all(done.stdout))
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


def test_the_chart_is_well_formed_and_has_the_programs_version():
    done = helm("lint", "--strict", values=OPEN)
    assert done.returncode == 0, done.stdout
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
    assert version in shardq("version").stdout.split()


@pytest.mark.parametrize(
    "values",
    [
        OPEN | {"zones": {"label": ""}},
        SECURED | {"kafka": {"enabled": True}},
        OPEN | {"etcd": {"external": EXTERNAL}},
    ],
    ids=["no zones", "secured", "external etcd"],
)
def test_a_node_is_given_only_options_that_it_has_and_files_that_are_mounted(values):
    objects = render(values)
    assert (("StatefulSet", "shardq-etcd") in objects) == ("etcd" not in values)
    assert not any(kind == "Deployment" for kind, _ in objects)
    assert any(kind == "ClusterRole" for kind, _ in objects) == ("zones" not in values)
    pod = objects["StatefulSet", "shardq"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    options = set(re.findall(r"--[a-z-]+", shardq("serve", "--help").stdout))
    assert {argument.split("=")[0] for argument in container["args"]} <= options
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    assert set(mounts) <= {"data", *(volume["name"] for volume in pod["volumes"])}
    assert set(re.findall(r"=(/\S+)/", " ".join(container["args"]))) <= set(mounts.values())


def test_a_mirror_has_each_site_s_own_key_and_authority_and_gets_no_client():
    mirror = MIRROR | {
        "queues": ["orders", "-odd"],
        "source": {"keySecret": "near-key", "tlsSecret": "certificate"},
        "target": MIRROR["target"] | {"keySecret": "far-key", "tls": True},
        "settings": {"keep": "50GiB"},
    }
    objects = render(SECURED | {"mirror": mirror})
    template = objects["Deployment", "shardq-mirror"]["spec"]["template"]
    (container,) = template["spec"]["containers"]
    flags = [argument.partition("=")[::2] for argument in container["args"]]
    options = set(re.findall(r"--[a-z-]+", shardq("mirror", "--help").stdout))
    assert {name for name, _ in flags} <= options
    volumes = {volume["name"]: volume for volume in template["spec"]["volumes"]}
    mounts = {each["mountPath"]: volumes[each["name"]] for each in container["volumeMounts"]}

    def secret_behind(value):
        folder, _, file = value.rpartition("/")
        return (mounts[folder]["secret"]["secretName"], file) if folder else value

    assert [(name, secret_behind(value)) for name, value in flags] == [
        ("--server", "shardq.default.svc.cluster.local:7470"),
        ("--to", "far-0:7470,far-1:7470"),
        ("--access-key-file", ("near-key", "key")),
        ("--tls-ca", ("certificate", "ca.crt")),
        ("--to-access-key-file", ("far-key", "key")),
        ("--to-tls", ""),
        ("--queue", "orders"),
        ("--queue", "-odd"),
        ("--keep", "50GiB"),
    ]
    assert [item["key"] for item in volumes["source-tls"]["secret"]["items"]] == ["ca.crt"]
    assert ("ConfigMap", volumes["scripts"]["configMap"]["name"]) in objects
    labels = template["metadata"]["labels"].items()
    services = [each for (kind, _), each in objects.items() if kind == "Service"]
    assert not any(each["spec"]["selector"].items() <= labels for each in services)


def test_settings_become_flags_as_they_were_written():
    settings = {"max-disk": 50_000_000_000, "sqs-store-unsupported": True, "accept-old-copy": False}
    pod = render(OPEN | {"settings": settings})["StatefulSet", "shardq"]["spec"]["template"]["spec"]
    arguments = pod["containers"][0]["args"]
    assert {"--max-disk=50000000000", "--sqs-store-unsupported"} <= set(arguments)
    assert not any("accept-old-copy" in argument for argument in arguments)


def test_the_alerts_and_the_dashboard_are_the_packaged_ones():
    on = {name: {"enabled": True} for name in ("serviceMonitor", "alerts", "dashboard")}
    objects = render(OPEN | {"monitoring": on})
    rules = yaml.safe_load((ROOT / "packaging" / "alerts.yml").read_text())
    assert objects["PrometheusRule", "shardq"]["spec"] == rules
    dashboard = objects["ConfigMap", "shardq-dashboard"]["data"]["shardq.json"]
    assert dashboard == (ROOT / "packaging" / "grafana.json").read_text()
    wanted = objects["ServiceMonitor", "shardq"]["spec"]["selector"]["matchLabels"].items()
    scraped = [
        name
        for (kind, name), each in objects.items()
        if kind == "Service" and wanted <= each["metadata"]["labels"].items()
    ]
    assert scraped == ["shardq-nodes"]


def test_the_longest_names_of_releases_fit_and_stay_apart():
    first, second = (
        {name for kind, name in render(OPEN, "r" * 52 + last) if kind in ("StatefulSet", "Service")}
        for last in "ab"
    )
    assert max(map(len, first)) <= 52 and not first & second


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({}, "auth.allowAnonymous"),
        ({"auth": {"secret": "keys", "allowAnonymous": True}}, "either"),
        (OPEN | {"nodes": 2}, "settings.replicas"),
        (OPEN | {"replicaCount": 5}, "replicaCount"),
        (OPEN | {"storage": {"size": "50GB"}}, "size"),
        (OPEN | {"settings": {"zone": "a"}}, "sets --zone itself"),
        (OPEN | {"etcd": {"external": {"userSecret": "user"}}}, "no endpoints"),
        (SECURED | {"monitoring": {"serviceMonitor": {"enabled": True}}}, "keySecret"),
        (OPEN | {"mirror": {"enabled": True}}, "needs another site"),
        (SECURED | {"mirror": MIRROR}, "mirror.source.keySecret"),
        (SECURED | {"mirror": MIRROR | {"source": {"keySecret": "k"}}}, "mirror.source.tlsSecret"),
        (OPEN | {"mirror": MIRROR | {"settings": {"to": "a:1"}}}, "sets --to itself"),
    ],
)
def test_values_that_cannot_work_are_refused_with_the_cause(values, cause):
    done = helm("template", "shardq", values=values)
    assert done.returncode and cause in done.stderr
