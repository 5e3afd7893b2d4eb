shardq_folder(server shardq_cluster shardq_broker shardq_metadata shardq_client shardq_proto shardq_base
              shardq_access shardq_tls shardq_sqs PkgConfig::event PkgConfig::event_openssl
              PkgConfig::inih Threads::Threads)
