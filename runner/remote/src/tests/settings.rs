use std::fs;

use tempfile::TempDir;

use super::{access, assert_fails};

#[test]
fn local_paths_resolve_against_the_working_directory() {
    for (location, path) in [
        ("a/b/", "/home/me/a/b"),
        ("/a", "/a"),
        ("day:1/a", "/home/me/day:1/a"),
        ("file:///a%20b", "/a%20b"),
        ("file:/a", "/a"),
        ("FILE://localhost/a", "/a"),
    ] {
        assert_eq!(access(&[]).place(location).unwrap().local_path().unwrap().to_str(), Some(path));
    }
}

#[test]
fn bad_locations_are_refused_before_any_request() {
    let no_keys = [("AWS_ENDPOINT_URL", "http://127.0.0.1:1"), ("AWS_EC2_METADATA_DISABLED", "true")];
    for (location, words) in [
        ("", "is empty"),
        ("gs://bucket/a", "not on gs://"),
        ("file://data/a", "names a host"),
        ("s3:///a", "names no bucket"),
        ("s3://bucket/a//b", "doubled slash"),
        ("s3a://key:secret@bucket/a", "takes no user or key"),
        ("s3a://key:sec/ret@bucket/a", "takes no user or key"),
        ("hdfs:///a", "set HADOOP_CONF_DIR"),
    ] {
        assert_fails(access(&no_keys).place(location), words);
    }
    assert_fails(access(&[("HADOOP_CONF_DIR", "/no/such")]).place("hdfs:///a"), "HADOOP_CONF_DIR is /no/such");
}

#[test]
fn bad_aws_variables_are_named() {
    // Were a check to let one through, the search for a role would stay on this machine.
    let closed = [("AWS_ENDPOINT_URL", "http://127.0.0.1:1"), ("AWS_METADATA_ENDPOINT", "http://127.0.0.1:1")];
    let keys = [("AWS_ACCESS_KEY_ID", "key"), ("AWS_SECRET_ACCESS_KEY", "secret")];
    let fails =
        |variables: &[&[(&str, &str)]], words| assert_fails(access(&variables.concat()).place("s3://b/a"), words);
    fails(&[&closed, &[("AWS_PROFILE", "night")]], "AWS_PROFILE is not supported");
    fails(&[&closed, &[("AWS_EC2_METADATA_DISABLED", "true")]], "there are no credentials");
    fails(&[&closed, &keys, &[("AWS_ENDPOINT_URL", "127.0.0.1:1")]], "must start with https://");
    fails(&[&closed, &keys, &[("AWS_ENDPOINT_URL", "http://key:secret@127.0.0.1:1")]], "takes no user or key");
    fails(&[&closed, &keys, &[("AWS_ACCESS_KEY_ID", "key\r")]], "AWS_ACCESS_KEY_ID holds a line break");
}

#[test]
fn site_files_are_read_as_hadoop_reads_them() {
    let folder = TempDir::new().unwrap();
    let write = |name, body: &str| {
        let start = "\u{feff}<?xml version='1.0'?>\r\n<configuration xmlns:xi='http://www.w3.org/2001/XInclude'>";
        fs::write(folder.path().join(name), format!("{start}{body}</configuration>")).unwrap();
    };
    write(
        "core-site.xml",
        "<property><name>fixed</name><value>first</value><final>true</final></property>
         <property><name>loose</name><value>first</value></property>
         <property><name> url </name><value>\n hdfs://${host}<!-- port -->:1 \n</value></property>
         <property><name>loop</name><value>${loop}</value></property>
         <!-- <property><name>commented</name><value>out</value></property> -->
         <xi:include href='more.xml'/><xi:include href='optional.xml'><xi:fallback/></xi:include>",
    );
    write("more.xml", "<property name='host' value='nn'/>");
    write("hdfs-site.xml", "<property name='fixed' value='last'/><property name='loose' value='last'/>");
    let access = access(&[("HADOOP_CONF_DIR", folder.path().to_str().unwrap())]);
    let config = access.hadoop_config().unwrap();
    let values = ["fixed", "loose", "url", "loop", "commented"].map(|name| config.get(name).unwrap_or_default());
    assert_eq!(values, ["first", "last", "hdfs://nn:1", "${loop}", ""]);

    write("more.xml", "<xi:include href='more.xml'/>");
    assert_fails(access.hadoop_config(), "more.xml includes itself");
    write("more.xml", "<property>");
    assert_fails(access.hadoop_config(), "more.xml");
}
