shardq_folder(server shardq_cluster shardq_broker shardq_metadata shardq_client shardq_proto shardq_base
              PkgConfig::event PkgConfig::inih Threads::Threads)
