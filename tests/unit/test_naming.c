#include "process/program.h"
#include "process/service.h"
#include "unit.h"

#define CONTAINER_ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static char *find(const struct launch *launch)
{
	AUTO(reader_close) struct reader reader = READER_NEW;
	return program_find(launch, &reader, &(bool){ false });
}

/* The command's first word is what was executed. */
static char *program_of(const char *command, const char *exe)
{
	struct launch launch = { .exe = exe };
	AUTO_FREE char *words = text_copy(command);
	for (char *rest = words, *word; (word = strsep(&rest, " "));)
		text_list_add(&launch.arguments, "%s", word);
	launch.executed = words; /* which now ends after the first */
	launch.exe = exe ?: launch.executed;
	char *program = find(&launch);
	text_list_free(&launch.arguments);
	return program;
}

TEST(an_interpreters_program_is_what_it_was_given)
{
	static const char *const cases[][2] = {
		{ "/bin/python3.11 -u -W ignore -X dev app.py -m other", "app.py" },
		{ "/bin/python3 -um http.server 80", "http.server" },
		{ "/bin/python3 -mcelery worker", "celery" },
		{ "/bin/python3 -Wignore ./app.py", "app.py" },
		{ "/bin/python3 -c pass app.py", "/bin/python3" },
		{ "/bin/python3 - app.py", "/bin/python3" },
		{ "/bin/python3 -m", "/bin/python3" },
		{ "/bin/node --max-old-space-size=99 -r dotenv/config /app/main.js", "/app/main.js" },
		{ "/bin/node -e 1 x", "/bin/node" },
		{ "/bin/java -Xmx1g -cp a.jar:b.jar @options com.shop.Main x.jar", "com.shop.Main" },
		{ "/bin/java -jar -Xmx1g shop.jar serve", "shop.jar" },
		{ "/bin/java -p mods --module=shop/com.shop.Main", "shop/com.shop.Main" },
		{ "/bin/java --source 17 Main.java", "Main.java" },
		{ "/bin/ruby3.1 -W:no-deprecated -I lib -rjson bin/rails s", "bin/rails" },
		{ "/bin/perl -wT -Mstrict -Ilib job.pl", "job.pl" },
		{ "/bin/perl -ne print file", "/bin/perl" },
		{ "/bin/php8.2 -d memory_limit=1G -f artisan", "artisan" },
		{ "/bin/bash -eo pipefail +x run.sh", "run.sh" },
		{ "/bin/sh -ec true", "/bin/sh" },
		{ "/lib/ld-linux-x86-64.so.2 --library-path /opt/lib /opt/server x", "/opt/server" },
		{ "/lib/ld-musl-x86_64.so.1 /bin/python3 app.py", "app.py" },
		{ "/bin/dotnet exec --depsfile a.json shop.dll x", "shop.dll" },
		{ "/bin/dotnet build shop.dll", "/bin/dotnet" },
		{ "/bin/pythonic app.py", "/bin/pythonic" },
		{ "/sbin/php-fpm8.2 -y fpm.conf", "/sbin/php-fpm8.2" },
	};
	FOREACH(each, cases)
		assert_text_is(program_of((*each)[0], NULL), (*each)[1]);
}

TEST(any_other_program_is_the_path_that_was_executed)
{
	assert_text_is(program_of("/bin/redis-server *:6379", "/bin/redis-check-rdb"), "/bin/redis-server");
	assert_text_is(program_of("./server", "/opt/server"), "/opt/server");
	assert_text_is(program_of("/proc/self/exe worker", "/opt/browser"), "/opt/browser");
	assert_text_is(find(&(struct launch){ .executed = "folder/" }), "folder/");
}

/* Its title has overwritten its arguments, as gunicorn's or a Node program's does. */
TEST(a_script_that_was_executed_itself_stays_the_program)
{
	struct launch launch = { .executed = "/bin/gunicorn", .exe = "/bin/python3.11" };
	text_list_add(&launch.arguments, "gunicorn: worker [shop]");
	assert_text_is(find(&launch), "/bin/gunicorn");
	text_list_free(&launch.arguments);
}

static char *service_of(const char *path, struct pod_names pod)
{
	AUTO_FREE char *text = text_format("0::%s\n", path);
	AUTO(cgroup_names_free) struct cgroup_names cgroup = { 0 };
	cgroup_parse(text, "/missing", &cgroup);
	return service_from_cgroup(&cgroup, &pod) ?: text_copy("none");
}

TEST(a_service_is_the_same_after_a_restart)
{
	static const char *const cases[][2] = {
		{ "/system.slice/redis.service", "redis.service" },
		{ "/system.slice/system-postgresql.slice/postgresql@15-main.service", "postgresql@.service" },
		{ "/user.slice/user-1000.slice/user@1000.service/app.slice/sync.service", "sync.service" },
		{ "/user.slice/user-1000.slice/session-4.scope", "none" },
		{ "/system.slice/run-u17.service", "none" },
		{ "/system.slice/run-r0123456789abcdef0123456789abcdef.service", "none" },
		{ "/system.slice/run-reports.service", "run-reports.service" },
		{ "/system.slice/docker-" CONTAINER_ID ".scope", "none" },
	};
	FOREACH(each, cases)
		assert_text_is(service_of((*each)[0], (struct pod_names){ 0 }), (*each)[1]);

	struct pod_names pod = { .namespace = (char *)"shop",
		                 .name = (char *)"web-5d8f-x7k2q",
		                 .container = (char *)"api" };
	assert_text_is(service_of("/kubepods/" CONTAINER_ID, pod), "shop/api");
}

static char *service_in_docker(const char *name, const char *image)
{
	char folder[] = "/tmp/corecatch-unit.XXXXXX";
	assert_non_null(mkdtemp(folder));
	AUTO_CLOSE int fd = open(folder, O_DIRECTORY | O_CLOEXEC);
	static const char *const folders[] = { "docker", "docker/containers", ("docker/containers/" CONTAINER_ID) };
	FOREACH(each, folders)
		assert_int_equal(mkdirat(fd, *each, 0700), 0);
	AUTO_FREE char *text = text_format("{\"Name\": \"/%s\", \"Config\": {\"Image\": \"%s\"}}", name, image);
	assert_int_equal(replace_file(fd, "docker/containers/" CONTAINER_ID "/config.v2.json", text, 0600), 0);

	struct cgroup_names cgroup = { .runtime = (char *)"docker", .container_id = (char *)CONTAINER_ID };
	AUTO(reader_close) struct reader reader = READER_NEW;
	char *service = service_from_runtime(folder, &cgroup, &reader);
	remove_tree(folder);
	return service ?: text_copy("none");
}

TEST(a_container_goes_by_its_name_or_else_by_its_image)
{
	assert_text_is(service_in_docker("shop-web-1", "shop:7"), "shop-web-1");
	assert_text_is(service_in_docker("eager_turing", "registry:5000/shop:7@sha256:00"), "registry:5000/shop");
	assert_text_is(service_in_docker("eager_turing", "sha256:00"), "none");
	assert_text_is(service_in_docker("zen_wu3", "shop"), "shop");
	assert_text_is(service_in_docker("orders_db", "postgres"), "orders_db");
	assert_text_is(service_in_docker("cool_cache", "redis"), "cool_cache");
}

RUN(cmocka_unit_test(an_interpreters_program_is_what_it_was_given),
    cmocka_unit_test(any_other_program_is_the_path_that_was_executed),
    cmocka_unit_test(a_script_that_was_executed_itself_stays_the_program),
    cmocka_unit_test(a_service_is_the_same_after_a_restart),
    cmocka_unit_test(a_container_goes_by_its_name_or_else_by_its_image))
