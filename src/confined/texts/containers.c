/* The name of a container, from the JSON files of Docker and Podman. */
#include "texts/containers.h"

#include "base/io.h"
#include "base/json.h"
#include "base/text.h"

/*
 * A container that was given no name gets one such as "eager_turing", and another at its next start. Docker and Podman
 * join one of these adjectives to one of these surnames, and add a digit if that name is taken.
 */
static const char adjectives[] =
	"admiring adoring affectionate agitated amazing angry awesome beautiful blissful bold boring brave busy "
	"charming clever compassionate competent condescending confident cool cranky crazy dazzling determined "
	"distracted dreamy eager ecstatic elastic elated elegant eloquent epic exciting fervent festive flamboyant "
	"focused friendly frosty funny gallant gifted goofy gracious great happy hardcore heuristic hopeful hungry "
	"infallible inspiring intelligent interesting jolly jovial keen kind laughing loving lucid magical modest "
	"musing mystifying naughty nervous nice nifty nostalgic objective optimistic peaceful pedantic pensive "
	"practical priceless quirky quizzical recursing relaxed reverent romantic sad serene sharp silly sleepy "
	"stoic strange stupefied suspicious sweet tender thirsty trusting unruffled upbeat vibrant vigilant "
	"vigorous wizardly wonderful xenodochial youthful zealous zen ";

static const char surnames[] =
	"agnesi albattani allen almeida antonelli archimedes ardinghelli aryabhata austin babbage banach banzai "
	"bardeen bartik bassi beaver bell benz bhabha bhaskara black blackburn blackwell bohr booth borg bose "
	"bouman boyd brahmagupta brattain brown buck burnell cannon carson cartwright carver cerf chandrasekhar "
	"chaplygin chatelet chatterjee chaum chebyshev clarke cohen colden cori cray curie curran darwin davinci "
	"dewdney dhawan diffie dijkstra dirac driscoll dubinsky easley edison einstein elbakyan elgamal elion "
	"ellis engelbart euclid euler faraday feistel fermat fermi feynman franklin gagarin galileo galois ganguly "
	"gates gauss germain goldberg goldstine goldwasser golick goodall gould greider grothendieck haibt "
	"hamilton haslett hawking heisenberg hellman hermann herschel hertz heyrovsky hodgkin hofstadter hoover "
	"hopper hugle hypatia ishizaka jackson jang jemison jennings jepsen johnson joliot jones kalam kapitsa "
	"kare keldysh keller kepler khayyam khorana kilby kirch knuth kowalevski lalande lamarr lamport leakey "
	"leavitt lederberg lehmann lewin lichterman liskov lovelace lumiere mahavira margulis matsumoto maxwell "
	"mayer mccarthy mcclintock mclaren mclean mcnulty meitner mendel mendeleev meninsky merkle mestorf "
	"mirzakhani montalcini moore morse moser murdock napier nash neumann newton nightingale nobel noether "
	"northcutt noyce panini pare pascal pasteur payne perlman pike poincare poitras proskuriakova ptolemy "
	"raman ramanujan rhodes ride ritchie robinson roentgen rosalind rubin saha sammet sanderson satoshi shamir "
	"shannon shaw shirley shockley shtern sinoussi snyder solomon spence stonebraker sutherland swanson swartz "
	"swirles taussig tesla tharp thompson torvalds tu turing varahamihira vaughan villani visvesvaraya volhard "
	"wescoff wilbur wiles williams williamson wilson wing wozniak wright wu yalow yonath zhukovsky ";

static bool is_made_up(const char *name)
{
	size_t adjective_length = strcspn(name, "_");
	const char *surname = text_after(name + adjective_length, "_");
	if (!surname)
		return false;
	size_t surname_length = strcspn(surname, "0123456789");
	return strlen(surname + surname_length) <= 1 && words_have(adjectives, name, adjective_length) &&
	       words_have(surnames, surname, surname_length);
}

/* The image counts without its tag or digest, which change with each release. */
static char *name_or_image(const char *name, const char *image)
{
	if (*name && !is_made_up(name))
		return text_copy(name);
	if (!*image || text_after(image, "sha256:"))
		return NULL;

	char *plain = must(strndup(image, strcspn(image, "@")));
	char *tag = strchr(strrchr(plain, '/') ?: plain, ':');
	if (tag)
		*tag = '\0';
	return plain;
}

static char *find_in_docker_file(const json_t *container)
{
	const json_t *config = json_object_get(container, "Config");

	/* A task of a swarm has a random name, and its service's name as a label. */
	const char *name = object_text(json_object_get(config, "Labels"), "com.docker.swarm.service.name");
	if (*name)
		return text_copy(name);
	return name_or_image(text_after(object_text(container, "Name"), "/") ?: "", object_text(config, "Image"));
}

static char *find_in_podman_file(const json_t *containers, const char *id)
{
	size_t index;
	json_t *container;
	json_array_foreach(containers, index, container) {
		if (!streq(object_text(container, "id"), id))
			continue;
		AUTO_JSON json_t *metadata = json_loads(object_text(container, "metadata"), 0, NULL);
		const char *name = json_string_value(json_array_get(json_object_get(container, "names"), 0));
		return name_or_image(name ?: "", object_text(metadata, "image-name"));
	}
	return NULL;
}

char *container_find_name(const char *text, const char *id)
{
	AUTO_JSON json_t *file = json_loads(text, 0, NULL);
	if (json_is_array(file))
		return find_in_podman_file(file, id);
	return find_in_docker_file(file);
}
